apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/part-of: lullwake}
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: lullwake
          envFrom:
            - configMapRef: {name: lullwake-settings}
          ports:
            - {name: monitor, containerPort: 8425}
          # A service that is cut off from NATS, Temporal or the API server is not ready, but
          # is alive: it reconnects by itself, and a restart would not help.
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /livez, port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
