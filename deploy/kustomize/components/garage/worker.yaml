apiVersion: apps/v1
kind: Deployment
metadata:
  name: lullwake-worker
  namespace: lullwake
spec:
  template:
    spec:
      initContainers:
        - name: garage-key
          image: ghcr.io/lullwake/lullwake-worker:v0.2.0
          args: [garage-key]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      containers:
        - name: lullwake
          env:
            # The worker waits for it, rather than start without it and stop.
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {optional: false}
