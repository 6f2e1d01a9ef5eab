apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdmabroker
  namespace: rdmabroker
spec:
  template:
    spec:
      containers:
        - name: daemon
          resources:
            limits:
              rdma/devices: 1 # the name under which your plugin offers them
          securityContext:
            privileged: false
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              # The daemon keeps only the first. setpriv needs the next three, and the probes need
              # the last to open control.sock.
              add: [IPC_LOCK, SETUID, SETGID, SETPCAP, DAC_OVERRIDE]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - mountPath: /dev/infiniband
              $patch: delete
      volumes:
        - name: devices
          $patch: delete
