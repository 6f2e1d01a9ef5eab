apiVersion: apps/v1
kind: Deployment
metadata:
  name: kv-server
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kv-server
  # Two on one node would want the same port.
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kv-server
    spec:
      # As process 1 it would ignore SIGTERM.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: localhost/rdmabroker
          imagePullPolicy: IfNotPresent
          command: [kv-server, ":7471"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: rdmabroker
              mountPath: /run/rdmabroker
              readOnly: true
      volumes:
        - name: rdmabroker
          persistentVolumeClaim:
            claimName: rdmabroker
            readOnly: true
---
# The server listens at its node's address, so a Service that selected its pod would give the
# wrong one. This gives those of all nodes, and a client tries them in turn.
apiVersion: v1
kind: Service
metadata:
  name: kv
spec:
  type: ExternalName
  externalName: nodes.rdmabroker.svc.cluster.local
