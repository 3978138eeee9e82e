apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxWarmPool
metadata:
  name: lullwake-default
spec:
  # Not a quota: a claim on an empty pool starts a new sandbox.
  replicas: 2
  sandboxTemplateRef:
    name: lullwake-default
  # Otherwise new sessions would get the old images after a rollout.
  updateStrategy:
    type: Recreate
