# Takes the fixed user and group ids out of every pod, for a cluster that assigns its own, as
# OpenShift's restricted-v2 does. List it last. Elsewhere, the pods would have no user to run as.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: StatefulSet}
    patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: any}
      spec:
        template:
          spec:
            securityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
  - target: {kind: SandboxTemplate}
    patch: |
      apiVersion: extensions.agents.x-k8s.io/v1beta1
      kind: SandboxTemplate
      metadata: {name: any}
      spec:
        podTemplate:
          spec:
            securityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
  # CRI-O names the user that it is given, unless /etc/passwd is a mount.
  - target: {kind: SandboxTemplate, annotationSelector: lullwake.dev/fixed-users=true}
    patch: |
      - {op: test, path: /spec/podTemplate/spec/containers/1/volumeMounts/3/mountPath, value: /etc/passwd}
      - {op: test, path: /spec/podTemplate/spec/containers/1/volumeMounts/4/mountPath, value: /etc/group}
      - {op: remove, path: /spec/podTemplate/spec/containers/1/volumeMounts/4}
      - {op: remove, path: /spec/podTemplate/spec/containers/1/volumeMounts/3}
  # The sidecar then shares the sandbox's user, but still none of its files or processes.
  - target: {kind: SandboxTemplate, name: lullwake-identity}
    patch: |
      - {op: test, path: /spec/podTemplate/spec/containers/2/name, value: identity}
      - {op: remove, path: /spec/podTemplate/spec/containers/2/securityContext/runAsUser}
      - {op: remove, path: /spec/podTemplate/spec/containers/2/securityContext/runAsGroup}
