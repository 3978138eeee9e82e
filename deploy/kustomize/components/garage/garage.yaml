apiVersion: v1
kind: ServiceAccount
metadata:
  name: garage
  namespace: lullwake
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: garage
  namespace: lullwake
spec:
  serviceName: garage
  selector:
    matchLabels: {app.kubernetes.io/name: garage}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
  template:
    metadata:
      labels: {app.kubernetes.io/name: garage}
    spec:
      serviceAccountName: garage
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: garage
          image: dxflrs/garage:v2.2.0
          command: [/garage, --config, /etc/garage/garage.toml, server]
          env:
            - {name: RUST_LOG, value: warn}
            - name: GARAGE_RPC_SECRET
              valueFrom:
                secretKeyRef: {name: lullwake-snapshots, key: AWS_SECRET_ACCESS_KEY}
            - {name: GARAGE_ADMIN_TOKEN, value: $(GARAGE_RPC_SECRET)}
          ports:
            - {name: s3, containerPort: 3900}
          readinessProbe:
            httpGet: {path: /health, port: 3903}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: {cpu: 25m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/garage}
            - {name: config, mountPath: /etc/garage, readOnly: true}
        # Garage's image has no shell with which to make the bucket.
        - name: setup
          image: ghcr.io/lullwake/lullwake-worker:v0.2.0
          args: [garage-setup, --monitor-listen=:8425]
          env:
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: lullwake-snapshots, key: AWS_SECRET_ACCESS_KEY}
          readinessProbe:
            httpGet: {path: /readyz, port: 8425}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: {cpu: 1m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: config
          configMap: {name: garage}
---
apiVersion: v1
kind: Service
metadata:
  name: garage
  namespace: lullwake
spec:
  selector: {app.kubernetes.io/name: garage}
  ports:
    - {name: s3, port: 3900, targetPort: s3}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: garage
  namespace: lullwake
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: garage}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: lullwake-worker}
      ports: [{port: 3900}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lullwake-to-garage
  namespace: lullwake
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: lullwake-worker}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 3900}]
