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
  - target: {kind: SandboxWarmPool}
    patch: |
      # Raise it once the cluster has the RuntimeClass.
      - {op: replace, path: /spec/replicas, value: 0}
