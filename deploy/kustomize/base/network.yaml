# Nothing enters or leaves the namespace's pods but what a policy allows. Ways out are by port,
# since only you know where NATS, Temporal and the API server are.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lullwake-deny
  namespace: lullwake
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lullwake-to-dns-and-otlp
  namespace: lullwake
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: lullwake}
  policyTypes: [Egress]
  egress:
    # A policy sees the port of the pod, not of its Service. OpenShift's DNS pods have 5353.
    - ports: [{port: 53, protocol: UDP}, {port: 53}, {port: 5353, protocol: UDP}, {port: 5353}]
    - ports: [{port: 4317}, {port: 4318}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lullwake-to-nats
  namespace: lullwake
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [lullwake-ingest, lullwake-worker, lullwake-gateway]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 4222}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lullwake-to-temporal
  namespace: lullwake
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [lullwake-ingest, lullwake-worker, lullwake-watcher]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 7233}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lullwake-to-kubernetes
  namespace: lullwake
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [lullwake-worker, lullwake-watcher]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}, {port: 6443}, {port: 8443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lullwake-to-runners
  namespace: lullwake
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: lullwake-worker}
  policyTypes: [Egress]
  egress:
    # By port, so that it holds for every tenant, and for a new pod at once.
    - ports: [{port: 61422}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lullwake-gateway
  namespace: lullwake
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: lullwake-gateway}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8422}] # from anywhere: it checks tokens
  egress:
    - ports: [{port: 443}] # for issuers' keys
