apiVersion: v1
kind: ServiceAccount
metadata:
  name: lullwake-broker
  namespace: lullwake
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lullwake-broker
  namespace: lullwake
  labels:
    app.kubernetes.io/name: lullwake-broker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lullwake-broker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lullwake-broker}
    spec:
      serviceAccountName: lullwake-broker
      containers:
        - name: lullwake
          image: ghcr.io/lullwake/lullwake-broker:v0.2.0
          env:
            - {name: LULLWAKE_PROXY_LISTEN, value: ":8424"}
            - {name: LULLWAKE_KEY_SECRET_FILE, value: /etc/lullwake/keys/secret}
          ports:
            - {name: attest, containerPort: 8423}
            - {name: proxy, containerPort: 8424}
          # Serves until the nodes have stopped sending it new connections.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          resources:
            requests: {cpu: 25m, memory: 64Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: keys, mountPath: /etc/lullwake/keys, readOnly: true}
            - {name: routes, mountPath: /etc/lullwake/routes, readOnly: true}
      volumes:
        - name: keys
          secret: {secretName: lullwake-keys}
        - name: routes
          secret: {secretName: lullwake-routes, optional: true}
---
apiVersion: v1
kind: Service
metadata:
  name: lullwake-broker
  namespace: lullwake
spec:
  selector: {app.kubernetes.io/name: lullwake-broker}
  ports:
    - {name: attest, port: 8423, targetPort: attest}
    - {name: proxy, port: 8424, targetPort: proxy}
