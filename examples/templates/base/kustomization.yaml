# The default template and pool, ready for an example to add its nameSuffix.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../deploy/kustomize/base/sandboxes
configurations:
  - references.yaml
patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Namespace
      metadata: {name: lullwake-sandboxes}
  - target: {kind: SandboxTemplate}
    patch: |
      - {op: replace, path: /metadata/name, value: lullwake}
  - target: {kind: SandboxWarmPool}
    patch: |
      - {op: replace, path: /metadata/name, value: lullwake}
      - {op: replace, path: /spec/sandboxTemplateRef/name, value: lullwake}
      - {op: replace, path: /spec/replicas, value: 1}
