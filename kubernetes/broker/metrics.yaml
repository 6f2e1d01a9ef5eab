# Serves /metrics. It is apart from the daemon's pod so that it needs none of that pod's rights.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdmabroker-metrics
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rdmabroker-metrics
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rdmabroker-metrics
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9877"
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      automountServiceAccountToken: false
      containers:
        - name: metrics
          image: localhost/rdmabroker
          imagePullPolicy: IfNotPresent
          command: [rdmabrokerctl, metrics, --listen, ":9877"]
          ports:
            - name: metrics
              containerPort: 9877
          securityContext:
            runAsUser: 65534
            runAsGroup: 60801 # rdmabroker-monitor, which may open monitor.sock
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 256Mi
          readinessProbe:
            tcpSocket:
              port: metrics
          volumeMounts:
            - name: run
              mountPath: /run/rdmabroker
              readOnly: true
      volumes:
        - name: run
          hostPath:
            path: /run/rdmabroker
            type: DirectoryOrCreate
