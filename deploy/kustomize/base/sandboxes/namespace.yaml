apiVersion: v1
kind: Namespace
metadata:
  name: lullwake-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # The broker takes connections only from namespaces with this label.
    lullwake.dev/holds-sandboxes: "true"
