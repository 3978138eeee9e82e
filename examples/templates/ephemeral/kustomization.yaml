# A workspace that goes with the pod. Its profile must say ephemeral: true.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -ephemeral
resources:
  - ../base
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      - {op: remove, path: /spec/volumeClaimTemplates}
      - op: add
        path: /spec/podTemplate/spec/volumes/-
        value: {name: workspace, emptyDir: {}}
