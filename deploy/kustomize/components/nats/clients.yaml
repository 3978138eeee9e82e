# A service waits for the password, rather than start without it and be refused.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: lullwake
          env:
            - name: LULLWAKE_NATS_URL
              valueFrom:
                secretKeyRef: {optional: false}
