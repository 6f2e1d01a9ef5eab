# Admits one namespace to rdmabroker. Its pods may not use a hostPath, but may use this claim.
# Keep the claim's name: broker/read-only-claim.yaml knows it by that.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: rdmabroker-example
spec:
  # On whichever node a pod runs. The pod waits until the daemon there has made the folder.
  hostPath:
    path: /run/rdmabroker/pods
    type: Directory
  claimRef:
    namespace: rdmabroker-example
    name: rdmabroker
  accessModes: [ReadOnlyMany]
  capacity:
    storage: 1Ki
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: rdmabroker
spec:
  volumeName: rdmabroker-example
  storageClassName: ""
  accessModes: [ReadOnlyMany]
  resources:
    requests:
      storage: 1Ki
