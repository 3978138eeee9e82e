# Replicated services and the egress proxy, on your NATS and Temporal. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - ../../../../examples/templates/egress
components:
  - ../../components/egress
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
  - target: {kind: SandboxWarmPool, name: lullwake-egress}
    patch: |
      - {op: replace, path: /spec/replicas, value: 2}
