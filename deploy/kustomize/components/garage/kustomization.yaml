# One Garage server on a volume, as the store for snapshots, with a key that each installation makes for itself.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - garage.yaml
  - key.yaml
configMapGenerator:
  - name: garage
    namespace: lullwake
    files: [garage.toml]
  - name: lullwake-settings
    namespace: lullwake
    behavior: merge
    literals: ["LULLWAKE_SNAPSHOT_URL=s3://lullwake?endpoint=http://garage.lullwake.svc:3900&region=garage"]
patches:
  - path: worker.yaml
