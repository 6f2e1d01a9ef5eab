# Resolves to the address of each node that has a daemon, since those pods use the node's network.
apiVersion: v1
kind: Service
metadata:
  name: nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: rdmabroker
