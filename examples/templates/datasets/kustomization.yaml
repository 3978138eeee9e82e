# One volume that every session reads at /datasets, beside its private workspace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -datasets
resources:
  - ../base
  - volume.yaml
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      - op: add
        path: /spec/podTemplate/spec/volumes/-
        value: {name: datasets, persistentVolumeClaim: {claimName: shared-datasets, readOnly: true}}
      - op: add
        path: /spec/podTemplate/spec/containers/1/volumeMounts/-
        value: {name: datasets, mountPath: /datasets, readOnly: true}
