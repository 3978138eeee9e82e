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
            - {name: config, mountPath: /etc/lullwake/config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: lullwake-profiles}
