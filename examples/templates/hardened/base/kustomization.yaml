# What the hardened runtimes share. The StorageClass must have a CSI driver.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      # No second pod can mount the workspace, even on the same node.
      - {op: replace, path: /spec/volumeClaimTemplates/0/spec/accessModes, value: [ReadWriteOncePod]}
      # Karpenter leaves the node alone while the volume is attached. Suspending still works.
      - op: add
        path: /spec/podTemplate/metadata
        value: {annotations: {karpenter.sh/do-not-disrupt: "true"}}
  - target: {kind: SandboxWarmPool}
    patch: |
      # Raise it once the cluster has the RuntimeClass. Each member pins its node too.
      - {op: replace, path: /spec/replicas, value: 0}
