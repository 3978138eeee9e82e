apiVersion: v1
kind: ServiceAccount
metadata:
  name: lullwake-gateway
  namespace: lullwake
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lullwake-gateway
  namespace: lullwake
  labels:
    app.kubernetes.io/name: lullwake-gateway
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lullwake-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lullwake-gateway}
    spec:
      serviceAccountName: lullwake-gateway
      containers:
        - name: lullwake
          image: ghcr.io/lullwake/lullwake-gateway:v0.2.0
          env:
            - {name: LULLWAKE_LISTEN, value: ":8422"}
          ports:
            - {name: http, containerPort: 8422}
          # Serves until the nodes have stopped sending it new connections.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          resources:
            requests: {cpu: 25m, memory: 64Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: gateway, mountPath: /etc/lullwake/gateway, readOnly: true}
      volumes:
        - name: gateway
          secret: {secretName: lullwake-gateway, optional: true}
---
apiVersion: v1
kind: Service
metadata:
  name: lullwake-gateway
  namespace: lullwake
spec:
  selector: {app.kubernetes.io/name: lullwake-gateway}
  ports:
    - {name: http, port: 8422, targetPort: http}
