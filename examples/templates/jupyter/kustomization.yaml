# Python for code.run: the Jupyter kernel with pandas, matplotlib and SciPy, and no network.
# Any image will do whose python3 can import ipykernel. A small one takes two lines:
#
#   FROM python:3.13-slim
#   RUN pip install --no-cache-dir ipykernel matplotlib pandas
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -jupyter
resources:
  - ../base
images:
  - {name: busybox, newName: quay.io/jupyter/scipy-notebook, newTag: "2025-03-14"}
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      - {op: replace, path: /spec/podTemplate/spec/containers/1/resources/limits/memory, value: 2Gi}
      - {op: replace, path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage, value: 5Gi}
