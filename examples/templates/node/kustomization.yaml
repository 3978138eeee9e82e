# Node, with a route to the internet for npm. What is installed under $HOME survives sleep.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -node
resources:
  - ../base
images:
  - {name: busybox, newName: node, newTag: 24-slim}
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      # agent-sandbox's own policy then applies: public addresses and public DNS, no private ones.
      - {op: remove, path: /spec/networkPolicy}
      - {op: replace, path: /spec/podTemplate/spec/containers/0/resources/limits/memory, value: 1Gi}
      - {op: replace, path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage, value: 5Gi}
