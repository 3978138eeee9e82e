# Temporal's development server, with SQLite on a volume. Only its NetworkPolicy keeps others out.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - temporal.yaml
configMapGenerator:
  - name: lullwake-settings
    namespace: lullwake
    behavior: merge
    literals: [LULLWAKE_TEMPORAL_ADDRESS=temporal.lullwake.svc:7233]
