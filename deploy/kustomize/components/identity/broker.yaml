apiVersion: apps/v1
kind: Deployment
metadata:
  name: lullwake-broker
  namespace: lullwake
spec:
  template:
    spec:
      automountServiceAccountToken: true
      containers:
        - name: lullwake
          env:
            - {name: LULLWAKE_LISTEN, value: ":8423"}
            - {name: LULLWAKE_TLS_CERT, value: /etc/lullwake/broker/tls.crt}
            - {name: LULLWAKE_TLS_KEY, value: /etc/lullwake/broker/tls.key}
          volumeMounts:
            - {name: broker-tls, mountPath: /etc/lullwake/broker, readOnly: true}
      volumes:
        - name: broker-tls
          secret: {secretName: lullwake-broker-tls}
