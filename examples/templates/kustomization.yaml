# Every example: a template and its pool, each named lullwake-FOLDER.
# profiles.yaml offers them to sessions, and docs/profiles.md describes them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - python
  - jupyter
  - node
  - offline
  - ephemeral
  - datasets
  - custom
  - service
  - egress
  - identity
  - hardened/gvisor
  - hardened/kata
  - hardened/nitro
