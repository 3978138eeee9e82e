# No network at all. The default template already lets nothing out. This one also has no
# name server but its own loopback, so a lookup fails at once and never leaves the pod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -offline
resources:
  - ../base
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      - {op: add, path: /spec/networkPolicy/egress, value: []}
      - {op: add, path: /spec/podTemplate/spec/dnsPolicy, value: None}
      - {op: add, path: /spec/podTemplate/spec/dnsConfig, value: {nameservers: [127.0.0.1]}}
