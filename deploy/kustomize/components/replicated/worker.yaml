apiVersion: apps/v1
kind: Deployment
metadata:
  name: lullwake-worker
  namespace: lullwake
spec:
  template:
    spec:
      containers:
        - name: lullwake
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
