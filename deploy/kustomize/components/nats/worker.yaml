apiVersion: apps/v1
kind: Deployment
metadata:
  name: lullwake-worker
  namespace: lullwake
spec:
  template:
    spec:
      initContainers:
        - name: nats-password
          image: ghcr.io/lullwake/lullwake-worker:v0.2.0
          args: [nats-password]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
