# One NATS server on a volume, with a password that each installation makes for itself.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - nats.yaml
  - password.yaml
configMapGenerator:
  - name: nats
    namespace: lullwake
    files: [nats.conf]
  - name: lullwake-settings
    namespace: lullwake
    behavior: merge
    literals: [LULLWAKE_NATS_URL=nats://nats.lullwake.svc:4222]
patches:
  - path: worker.yaml
  - path: clients.yaml
    target: {kind: Deployment, name: lullwake-(ingest|worker|gateway|broker)}
