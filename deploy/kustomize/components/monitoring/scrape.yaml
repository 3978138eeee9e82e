apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: lullwake
  namespace: lullwake
spec:
  selector:
    matchLabels: {app.kubernetes.io/part-of: lullwake}
  podMetricsEndpoints:
    - port: monitor
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lullwake-from-prometheus
  namespace: lullwake
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: lullwake}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 8425}]
