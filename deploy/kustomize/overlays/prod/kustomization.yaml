# Like staging, with identity on and three copies of each stream. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - ../../../../examples/templates/identity
components:
  - ../../components/egress
  - ../../components/identity
  - ../../components/replicated
configMapGenerator:
  - {name: lullwake-settings, namespace: lullwake, behavior: merge, envs: [settings.env]}
  - {name: lullwake-profiles, namespace: lullwake, behavior: replace, files: [profiles.yaml]}
patches:
  # No profile here uses this pool.
  - target: {kind: SandboxWarmPool, name: lullwake-default}
    patch: |
      - {op: replace, path: /spec/replicas, value: 0}
  # That patch also reached this one, which was made from it.
  - target: {kind: SandboxWarmPool, name: lullwake-identity}
    patch: |
      - {op: replace, path: /spec/replicas, value: 2}
