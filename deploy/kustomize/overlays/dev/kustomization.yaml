# One of everything, NATS, Temporal and an S3 server too. It needs no setting, and makes its own secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/nats
  - ../../components/temporal
  - ../../components/garage
