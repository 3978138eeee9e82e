apiVersion: apps/v1
kind: Deployment
metadata:
  name: lullwake-worker
  namespace: lullwake
spec:
  template:
    spec:
      # Sandboxes have no DNS, so they are given the Service's cluster IP, which this provides.
      enableServiceLinks: true
      containers:
        - name: lullwake
          env:
            - {name: LULLWAKE_PROXY_URL, value: "http://$(LULLWAKE_BROKER_SERVICE_HOST):8424"}
            - {name: LULLWAKE_KEY_SECRET_FILE, value: /etc/lullwake/keys/secret}
          volumeMounts:
            - {name: keys, mountPath: /etc/lullwake/keys, readOnly: true}
      volumes:
        - name: keys
          secret: {secretName: lullwake-keys}
