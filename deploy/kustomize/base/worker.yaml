apiVersion: v1
kind: ServiceAccount
metadata:
  name: lullwake-worker
  namespace: lullwake
automountServiceAccountToken: true
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lullwake-worker
  namespace: lullwake
  labels:
    app.kubernetes.io/name: lullwake-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lullwake-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lullwake-worker}
    spec:
      serviceAccountName: lullwake-worker
      containers:
        - name: lullwake
          image: ghcr.io/lullwake/lullwake-worker:v0.2.0
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
