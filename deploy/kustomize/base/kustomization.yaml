# The services in the namespace lullwake, and the tenant "default". See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ingest.yaml
  - worker.yaml
  - watcher.yaml
  - gateway.yaml
  - network.yaml
  - ../tenant
components:
  - pod
configMapGenerator:
  # Every service's variables. A change replaces the pods.
  - name: lullwake-settings
    namespace: lullwake
    literals:
      - LULLWAKE_CONFIG=/etc/lullwake/config/profiles.yaml
      - LULLWAKE_MONITOR_LISTEN=:8425
      - LULLWAKE_RUNNER_LINK=direct
  # It keeps its name when it changes, because the services reload it.
  - name: lullwake-profiles
    namespace: lullwake
    files: [profiles.yaml]
    options: {disableNameSuffixHash: true}
