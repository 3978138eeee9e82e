# Node, with a route to the internet for npm. What is installed under $HOME survives sleep.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -node
resources:
  - ../base
components:
  - ../internet
images:
  - {name: busybox, newName: node, newTag: 24-slim}
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      - {op: replace, path: /spec/podTemplate/spec/containers/1/resources/limits/memory, value: 1Gi}
      - {op: replace, path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage, value: 5Gi}
