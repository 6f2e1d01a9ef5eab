apiVersion: v1
kind: Namespace
metadata:
  name: rdmabroker
  labels:
    pod-security.kubernetes.io/enforce: privileged
