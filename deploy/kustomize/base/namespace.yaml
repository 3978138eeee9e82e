apiVersion: v1
kind: Namespace
metadata:
  name: lullwake
  labels:
    pod-security.kubernetes.io/enforce: restricted
