# A tenant's namespace, the default template and pool, and the services' rights there.
# A kustomization that includes this one and sets a namespace is another tenant.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lullwake-sandboxes
resources:
  - ../base/sandboxes
  - roles.yaml
