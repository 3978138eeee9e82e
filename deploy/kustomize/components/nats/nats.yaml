apiVersion: v1
kind: ServiceAccount
metadata:
  name: nats
  namespace: lullwake
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
  namespace: lullwake
spec:
  serviceName: nats
  selector:
    matchLabels: {app.kubernetes.io/name: nats}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nats}
    spec:
      serviceAccountName: nats
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nats
          image: nats:2.15.3
          args: [--config, /etc/nats/nats.conf]
          env:
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: lullwake-nats, key: password}
            # It holds little and allocates every message, so by default it would mostly collect garbage.
            - {name: GOGC, value: "800"}
            - {name: GOMEMLIMIT, value: 512MiB}
          ports:
            - {name: client, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 3
            timeoutSeconds: 3
          # Once its disk has been full, NATS writes nothing until it is restarted.
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 3
            timeoutSeconds: 10
            failureThreshold: 5
          # An hour, in which to read a large store.
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 3600
          resources:
            requests: {cpu: 25m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/nats, readOnly: true}
      volumes:
        - name: config
          configMap: {name: nats}
---
apiVersion: v1
kind: Service
metadata:
  name: nats
  namespace: lullwake
spec:
  selector: {app.kubernetes.io/name: nats}
  ports:
    - {name: client, port: 4222, targetPort: client}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nats
  namespace: lullwake
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: nats}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: lullwake}
        # Whoever is let in, and has the password, can act for every tenant.
        - namespaceSelector:
            matchLabels: {lullwake.dev/calls-nats: "true"}
      ports: [{port: 4222}]
