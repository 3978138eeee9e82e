# Kata Containers: a virtual machine for each pod. Needs the RuntimeClass kata.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -kata
resources:
  - ../base
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      - {op: add, path: /spec/podTemplate/spec/runtimeClassName, value: kata}
