# One replica must believe the links and narrowed tokens that another has signed.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lullwake-gateway
  namespace: lullwake
spec:
  template:
    spec:
      containers:
        - name: lullwake
          env:
            - {name: LULLWAKE_SIGNING_SECRET_FILE, value: /etc/lullwake/gateway/signing-secret}
      volumes:
        - name: gateway
          secret: {optional: false}
