# The worker fills in the key as it first starts. Applying this again keeps it.
apiVersion: v1
kind: Secret
metadata:
  name: lullwake-snapshots
  namespace: lullwake
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lullwake-garage-key
  namespace: lullwake
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [lullwake-snapshots], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lullwake-garage-key
  namespace: lullwake
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lullwake-garage-key}
subjects:
  - {kind: ServiceAccount, name: lullwake-worker, namespace: lullwake}
