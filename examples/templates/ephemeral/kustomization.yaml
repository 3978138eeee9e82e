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
      # Not an emptyDir: filling that would evict the pod, and so lose the files. Here a write fails.
      - op: add
        path: /spec/podTemplate/spec/volumes/-
        value:
          name: workspace
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                resources:
                  requests: {storage: 1Gi}
