apiVersion: v1
kind: Namespace
metadata:
  name: lullwake-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
