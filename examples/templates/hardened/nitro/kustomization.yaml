# A Nitro sandbox on Amazon EKS. Needs the RuntimeClass isolated-sandbox.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -nitro
resources:
  - ../base
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      - {op: add, path: /spec/podTemplate/spec/runtimeClassName, value: isolated-sandbox}
      # Leaves the pod no network but loopback.
      - {op: add, path: /spec/podTemplate/metadata/annotations/sandbox.amazonaws.com~1network-isolated, value: "true"}
