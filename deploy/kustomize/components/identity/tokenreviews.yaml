# Lullwake's one cluster-wide grant: a TokenReview has no namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lullwake-broker
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lullwake-broker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lullwake-broker}
subjects:
  - {kind: ServiceAccount, name: lullwake-broker, namespace: lullwake}
