# The broker's --service-account. Give it no rights: its tokens only say which pod holds them.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lullwake-sandbox
  namespace: lullwake-sandboxes
automountServiceAccountToken: false
