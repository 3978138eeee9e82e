apiVersion: v1
kind: ServiceAccount
metadata:
  name: temporal
  namespace: lullwake
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: temporal
  namespace: lullwake
spec:
  serviceName: temporal
  selector:
    matchLabels: {app.kubernetes.io/name: temporal}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
  template:
    metadata:
      labels: {app.kubernetes.io/name: temporal}
    spec:
      serviceAccountName: temporal
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: temporal
          image: temporalio/temporal:1.7.0
          args:
            - server
            - start-dev
            - --ip=0.0.0.0
            - --db-filename=/data/temporal.db
            - --sqlite-pragma=journal_mode=wal
            - --search-attribute=LullwakeTenant=Keyword
            - --search-attribute=LullwakeState=Keyword
            # The defaults suit a large cluster, and add delays on one server.
            - --dynamic-config-value=history.transferProcessorMaxPollRPS=2000
            - --dynamic-config-value=history.timerProcessorMaxPollRPS=2000
            - --dynamic-config-value=history.timerProcessorMaxTimeShift="100ms"
            - --dynamic-config-value=matching.numTaskqueueReadPartitions=1
            - --dynamic-config-value=matching.numTaskqueueWritePartitions=1
          env:
            - {name: HOME, value: /tmp}
            - {name: USER, value: temporal} # it will not start unless its uid has a name
          ports:
            - {name: grpc, containerPort: 7233}
            - {name: ui, containerPort: 8233}
          readinessProbe:
            grpc: {port: 7233, service: temporal.api.workflowservice.v1.WorkflowService}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: temporal
  namespace: lullwake
spec:
  selector: {app.kubernetes.io/name: temporal}
  ports:
    - {name: grpc, port: 7233, targetPort: grpc}
    - {name: ui, port: 8233, targetPort: ui}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: temporal
  namespace: lullwake
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: temporal}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: lullwake}
      ports: [{port: 7233}]
