apiVersion: v1
kind: Namespace
metadata:
  name: rdmabroker-example
  labels:
    pod-security.kubernetes.io/enforce: restricted
