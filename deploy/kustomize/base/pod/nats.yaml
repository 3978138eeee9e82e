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
            # For a URL with a password. It wins over the one in lullwake-settings.
            - name: LULLWAKE_NATS_URL
              valueFrom:
                secretKeyRef: {name: lullwake-nats, key: url, optional: true}
          volumeMounts:
            - {name: nats, mountPath: /etc/lullwake/nats, readOnly: true}
      volumes:
        - name: nats
          secret: {secretName: lullwake-nats, optional: true}
