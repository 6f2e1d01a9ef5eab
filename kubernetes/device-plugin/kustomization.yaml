# kubernetes/broker with no privileged container, for nodes on which a device plugin hands out the
# RDMA devices.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../broker
patches:
  - path: daemon.yaml
