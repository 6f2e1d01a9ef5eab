# rdmabroker on every node. docs/kubernetes.md says how to use and change it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rdmabroker
resources:
  - namespace.yaml
  - keeper.yaml
  - daemon.yaml
  - metrics.yaml
  - nodes.yaml
  - read-only-claim.yaml
# The name holds a hash of the file, so applying a change rolls the daemons.
configMapGenerator:
  - name: rdmabroker
    files: [rdmabroker.conf]
