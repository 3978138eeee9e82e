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
          env:
            - {name: LULLWAKE_BROKER_URL, value: "https://$(LULLWAKE_BROKER_SERVICE_HOST):8423"}
            - {name: LULLWAKE_BROKER_CA_FILE, value: /etc/lullwake/broker/ca.crt}
          volumeMounts:
            - {name: broker-ca, mountPath: /etc/lullwake/broker, readOnly: true}
      volumes:
        - name: broker-ca
          secret:
            secretName: lullwake-broker-tls
            items: [{key: ca.crt, path: ca.crt}] # and not the key
