# The egress component, with a broker that also attests pods. It needs the Secret
# lullwake-broker-tls too; see docs/security.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - tokenreviews.yaml
components:
  - ../egress
patches:
  - path: broker.yaml
  - path: worker.yaml
