# The worker fills in the keys password and url as it first starts. Applying this again keeps them.
apiVersion: v1
kind: Secret
metadata:
  name: lullwake-nats
  namespace: lullwake
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lullwake-nats-password
  namespace: lullwake
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [lullwake-nats], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lullwake-nats-password
  namespace: lullwake
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lullwake-nats-password}
subjects:
  - {kind: ServiceAccount, name: lullwake-worker, namespace: lullwake}
