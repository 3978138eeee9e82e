# The template and pool lullwake-e2b, for programs that were written for E2B: see docs/e2b.md.
# Build the Dockerfile beside this, and give its name to the image below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -e2b
resources:
  - ../templates/base
components:
  # As on E2B. Without it, nothing leaves.
  - ../templates/internet
images:
  - {name: busybox, newName: registry.example.com/lullwake-e2b, newTag: "1"}
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      # The volume is /home, and the workspace its folder user.
      - op: add
        path: /spec/podTemplate/spec/containers/1/args
        value: [--root=/home, --workspace=user, "--mounted=.workspace:/workspace"]
      - {op: test, path: /spec/podTemplate/spec/containers/1/volumeMounts/1/mountPath, value: /sandbox}
      - {op: replace, path: /spec/podTemplate/spec/containers/1/volumeMounts/1/mountPath, value: /home}
      # /workspace is a folder of the workspace, so that snapshots have it. It is mounted, since
      # find would not enter a link, and the installer makes it, since git wants it to be the user's.
      - op: add
        path: /spec/podTemplate/spec/containers/1/volumeMounts/-
        value: {name: workspace, mountPath: /workspace, subPath: user/.workspace}
      - {op: add, path: /spec/podTemplate/spec/containers/0/volumeMounts/-, value: {name: workspace, mountPath: /home}}
      - {op: add, path: /spec/podTemplate/spec/containers/0/lifecycle/postStart/exec/command/2, value: --mkdir=/home/user/.workspace}
      - {op: add, path: /spec/podTemplate/spec/containers/1/env/-, value: {name: TMPDIR, value: /tmp}}
      - op: replace
        path: /spec/podTemplate/metadata/annotations/lullwake.dev~1passwd
        value: |
          root:x:0:0::/:/bin/sh
          nobody:x:65534:65534::/:/bin/sh
          user:x:1000:1000::/home/user:/bin/bash
      - op: replace
        path: /spec/podTemplate/metadata/annotations/lullwake.dev~1group
        value: |
          root:x:0:
          nobody:x:65534:
          user:x:1000:
      - {op: replace, path: /spec/podTemplate/spec/containers/1/resources/limits/cpu, value: "2"}
      - {op: replace, path: /spec/podTemplate/spec/containers/1/resources/limits/memory, value: 2Gi}
      - {op: replace, path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage, value: 10Gi}
  - target: {kind: SandboxWarmPool}
    patch: |
      - {op: replace, path: /spec/replicas, value: 2}
