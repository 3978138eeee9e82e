# What the services' pods have in common. Each gets only the credentials that it uses.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: service.yaml
    target: {kind: Deployment}
  - path: profiles.yaml
    target: {kind: Deployment, name: lullwake-(worker|watcher|gateway|broker)}
  - path: nats.yaml
    target: {kind: Deployment, name: lullwake-(ingest|worker|gateway|broker)}
  - path: temporal.yaml
    target: {kind: Deployment, name: lullwake-(ingest|worker|watcher)}
