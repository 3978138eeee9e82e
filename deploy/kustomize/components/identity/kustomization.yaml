# Has the broker attest pods. List it after the egress component, which makes the broker.
# It needs the Secret lullwake-broker-tls; see docs/security.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - tokenreviews.yaml
patches:
  - path: broker.yaml
  - path: worker.yaml
