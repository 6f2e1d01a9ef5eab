# The key-value server of docs/tutorial.md, and a client that finds it by name.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rdmabroker-example
resources:
  - namespace.yaml
  - socket.yaml
  - server.yaml
  - client.yaml
