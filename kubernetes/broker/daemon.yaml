apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdmabroker
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rdmabroker
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
      maxSurge: 0 # A node has room for one daemon.
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rdmabroker
    spec:
      # The RDMA devices have the node's addresses and follow its routes.
      hostNetwork: true
      # To learn a client's pod from its process.
      hostPID: true
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      automountServiceAccountToken: false
      containers:
        - name: daemon
          image: localhost/rdmabroker
          imagePullPolicy: IfNotPresent
          # Kubernetes cannot raise the memlock limit, nor give a capability to a user other than
          # root. So setpriv leaves root, and keeps only the one that lifts that limit.
          command:
            - setpriv
            - --reuid=rdmabroker
            - --regid=rdmabroker
            - --init-groups
            - --no-new-privs
            - --bounding-set=-all,+ipc_lock
            - --inh-caps=-all,+ipc_lock
            - --ambient-caps=+ipc_lock
            - rdmabrokerd
            - --config=/etc/rdmabroker/rdmabroker.conf
            - --wait-for-devices
            - --wait-for-keeper
            - --term-restarts
          securityContext:
            # Without a device plugin, nothing else lets a container open a device.
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          # This pays for the regions of all pods on the node, which may take 3/4 of it. A limit on
          # processor time would stall the relay.
          resources:
            requests:
              cpu: 100m
              memory: 2Gi
            limits:
              memory: 2Gi
          # Taking over can be slow, since the relay pins every region again.
          startupProbe:
            exec: &answers
              command: [rdmabrokerctl, status]
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 120
          # With a mistake in its policy the daemon answers, but grants nothing. An update must then
          # stop at the first node.
          readinessProbe:
            exec:
              command: [sh, -ec, "rdmabrokerd --check-config /etc/rdmabroker/rdmabroker.conf; rdmabrokerctl status"]
            timeoutSeconds: 10
          livenessProbe:
            exec: *answers
            periodSeconds: 20
            timeoutSeconds: 15
          volumeMounts:
            - name: run
              mountPath: /run/rdmabroker
            - name: devices
              mountPath: /dev/infiniband
            - name: cgroups
              mountPath: /host/cgroup
              readOnly: true
            - name: config
              mountPath: /etc/rdmabroker
              readOnly: true
      volumes:
        - name: run
          hostPath:
            path: /run/rdmabroker
            type: DirectoryOrCreate
        # The container's own /dev would lack a device that appears later.
        - name: devices
          hostPath:
            path: /dev/infiniband
            type: DirectoryOrCreate
        # To see a pod end.
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        - name: config
          configMap:
            name: rdmabroker
