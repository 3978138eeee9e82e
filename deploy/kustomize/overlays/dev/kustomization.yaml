# One of everything, NATS and Temporal too. It needs no setting, and makes its own password.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/nats
  - ../../components/temporal
