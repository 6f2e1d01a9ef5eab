# Holds the node's regions and sessions while the daemon is replaced.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdmabroker-keeper
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rdmabroker-keeper
  # A new image would otherwise replace a node's keeper and daemon together, and lose its regions.
  updateStrategy:
    type: OnDelete
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rdmabroker-keeper
    spec:
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      automountServiceAccountToken: false
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # The kubelet makes the folder for root.
        - name: own-folder
          image: localhost/rdmabroker
          imagePullPolicy: IfNotPresent
          command: [chown, "rdmabroker:", /run/rdmabroker]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          volumeMounts:
            - name: run
              mountPath: /run/rdmabroker
      containers:
        - name: keeper
          image: localhost/rdmabroker
          imagePullPolicy: IfNotPresent
          command: [rdmabroker-keeper]
          securityContext:
            runAsUser: 60800 # rdmabroker, as the daemon
            runAsGroup: 60800
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # The regions are not charged to it. It has no limit and no liveness probe, since killing
          # it while no daemon runs would lose them.
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          # This lists the pod's own sockets, so a file that a dead keeper has left does not count.
          readinessProbe:
            exec:
              command: [grep, -q, /keeper.sock, /proc/net/unix]
            timeoutSeconds: 10
          volumeMounts:
            - name: run
              mountPath: /run/rdmabroker
      volumes:
        - name: run
          hostPath:
            path: /run/rdmabroker
            type: DirectoryOrCreate
