apiVersion: batch/v1
kind: Job
metadata:
  name: kv-client
spec:
  template:
    spec:
      # It may start before the server.
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: client
          image: localhost/rdmabroker
          imagePullPolicy: IfNotPresent
          command: [sh, -ec, "kv-client kv:7471 put greeting hello; kv-client kv:7471 get greeting"]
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
