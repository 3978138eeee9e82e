# Where sessions run. Needs agent-sandbox with its extensions, a default
# StorageClass, and a network plug-in that enforces NetworkPolicy.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lullwake-sandboxes
resources:
  - namespace.yaml
  - template.yaml
  - pool.yaml
