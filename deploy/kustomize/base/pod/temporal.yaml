apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: lullwake
          volumeMounts:
            - {name: temporal, mountPath: /etc/lullwake/temporal, readOnly: true}
      volumes:
        - name: temporal
          secret: {secretName: lullwake-temporal, optional: true}
