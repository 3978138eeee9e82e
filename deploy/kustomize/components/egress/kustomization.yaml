# The broker, as the egress proxy. It needs the Secret lullwake-keys; see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - broker
patches:
  - path: worker.yaml
