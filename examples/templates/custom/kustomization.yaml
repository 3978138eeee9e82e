# Takes containerEnv from session.open, and a volume named data. Either makes the start cold.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -custom
resources:
  - ../base
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      - {op: add, path: /spec/envVarsInjectionPolicy, value: Allowed}
      - {op: add, path: /spec/volumeClaimTemplatesPolicy, value: Allowed}
      # A session that brings no volume, like a member of the pool, has an empty folder there.
      - {op: add, path: /metadata/annotations/lullwake.dev~1replaceable-volumes, value: data}
      - op: add
        path: /spec/podTemplate/spec/volumes/-
        value: {name: data, emptyDir: {}}
      - op: add
        path: /spec/podTemplate/spec/containers/1/volumeMounts/-
        value: {name: data, mountPath: /data}
