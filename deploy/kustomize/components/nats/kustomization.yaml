# One NATS server on a volume. It has no password: only its NetworkPolicy keeps others out.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - nats.yaml
configMapGenerator:
  - name: nats
    namespace: lullwake
    files: [nats.conf]
  - name: lullwake-settings
    namespace: lullwake
    behavior: merge
    literals: [LULLWAKE_NATS_URL=nats://nats.lullwake.svc:4222]
