# Two of each service, apart from one another, of which a drain takes one at a time.
# List it after the egress component, so that it finds the broker.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - budgets.yaml
patches:
  - path: service.yaml
    target: {kind: Deployment, name: lullwake-(ingest|worker|watcher|gateway|broker)}
  - path: worker.yaml
  - path: gateway.yaml
