# Only what each service's code calls. Ingest and the gateway call nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lullwake-worker
rules:
  - {apiGroups: [extensions.agents.x-k8s.io], resources: [sandboxclaims], verbs: [get, list, create, patch, delete]}
  - {apiGroups: [extensions.agents.x-k8s.io], resources: [sandboxwarmpools], verbs: [get, create]}
  - {apiGroups: [extensions.agents.x-k8s.io], resources: [sandboxtemplates], verbs: [get]}
  - {apiGroups: [agents.x-k8s.io], resources: [sandboxes], verbs: [get, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  # Only an event says why a pod was evicted.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # In a Role, the only namespace that this reaches is its own.
  - {apiGroups: [""], resources: [persistentvolumeclaims, namespaces], verbs: [get]}
  # Without it, dozing sessions keep their pods' requests, and none can have its own resources.
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lullwake-worker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lullwake-worker}
subjects:
  - {kind: ServiceAccount, name: lullwake-worker, namespace: lullwake}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lullwake-watcher
rules:
  - {apiGroups: [extensions.agents.x-k8s.io], resources: [sandboxclaims], verbs: [get, list, watch]}
  - {apiGroups: [agents.x-k8s.io], resources: [sandboxes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lullwake-watcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lullwake-watcher}
subjects:
  - {kind: ServiceAccount, name: lullwake-watcher, namespace: lullwake}
---
# The broker has a token with which to use this only when identity is on.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lullwake-broker
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lullwake-broker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lullwake-broker}
subjects:
  - {kind: ServiceAccount, name: lullwake-broker, namespace: lullwake}
