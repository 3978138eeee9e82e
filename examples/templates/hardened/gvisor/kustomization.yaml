# gVisor: a kernel in user space. Needs the RuntimeClass gvisor.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -gvisor
resources:
  - ../base
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      - {op: add, path: /spec/podTemplate/spec/runtimeClassName, value: gvisor}
