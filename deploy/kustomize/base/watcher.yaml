apiVersion: v1
kind: ServiceAccount
metadata:
  name: lullwake-watcher
  namespace: lullwake
automountServiceAccountToken: true
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lullwake-watcher
  namespace: lullwake
  labels:
    app.kubernetes.io/name: lullwake-watcher
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lullwake-watcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lullwake-watcher}
    spec:
      serviceAccountName: lullwake-watcher
      containers:
        - name: lullwake
          image: ghcr.io/lullwake/lullwake-watcher:v0.2.0
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
