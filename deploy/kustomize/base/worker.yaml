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
          env:
            # The key of the store for snapshots, unless the pod has an identity that may use it.
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: lullwake-snapshots, key: AWS_ACCESS_KEY_ID, optional: true}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: lullwake-snapshots, key: AWS_SECRET_ACCESS_KEY, optional: true}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
