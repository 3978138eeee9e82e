# Like egress, but the sandbox holds no key: a sidecar proves which pod it is. See docs/security.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - template
  - serviceaccount.yaml
