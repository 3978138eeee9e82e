apiVersion: v1
kind: ServiceAccount
metadata:
  name: lullwake-ingest
  namespace: lullwake
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lullwake-ingest
  namespace: lullwake
  labels:
    app.kubernetes.io/name: lullwake-ingest
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lullwake-ingest}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lullwake-ingest}
    spec:
      serviceAccountName: lullwake-ingest
      containers:
        - name: lullwake
          image: ghcr.io/lullwake/lullwake-ingest:v0.2.0
          resources:
            requests: {cpu: 25m, memory: 64Mi}
            limits: {memory: 512Mi}
