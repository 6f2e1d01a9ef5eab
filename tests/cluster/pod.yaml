# A pod for the example's namespace, whose name and command the test fills in.
apiVersion: v1
kind: Pod
metadata:
  name: NAME
spec:
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: main
      image: localhost/rdmabroker
      imagePullPolicy: Never
      command: [sh, -c, "COMMAND"]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: rdmabroker, mountPath: /run/rdmabroker, readOnly: true}]
  volumes: [{name: rdmabroker, persistentVolumeClaim: {claimName: rdmabroker, readOnly: true}}]
