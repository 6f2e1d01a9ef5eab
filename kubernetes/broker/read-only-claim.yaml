# Even a restricted pod may choose the daemon's user. With the folder writable, it could then remove
# the socket that all pods of its node use, or put its own there. A claim's access mode does not
# stop that, and a hostPath volume has no setting that does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rdmabroker-read-only-claim
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  validations:
    - expression: >-
        !has(object.spec.volumes) || object.spec.volumes.all(volume,
        !has(volume.persistentVolumeClaim) ||
        volume.persistentVolumeClaim.claimName != 'rdmabroker' ||
        volume.persistentVolumeClaim.?readOnly.orValue(false))
      message: "the claim rdmabroker must be read-only; add readOnly: true beside its claimName"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rdmabroker-read-only-claim
spec:
  policyName: rdmabroker-read-only-claim
  validationActions: [Deny]
