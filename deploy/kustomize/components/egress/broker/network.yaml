apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lullwake-broker
  namespace: lullwake
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: lullwake-broker}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {lullwake.dev/holds-sandboxes: "true"}
      ports: [{port: 8423}, {port: 8424}]
  egress:
    - {} # anywhere: the profiles' allow-lists decide
