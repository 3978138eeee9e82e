# The egress proxy is the only way out, and knows the sandbox by its session's key.
# It needs deploy/kustomize/components/egress.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -egress
resources:
  - ../base
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      - op: add
        path: /spec/networkPolicy/egress/-
        value:
          to:
            - namespaceSelector:
                matchLabels: {kubernetes.io/metadata.name: lullwake}
              podSelector:
                matchLabels: {app.kubernetes.io/name: lullwake-broker}
          ports:
            - port: 8424 # the broker's --proxy-listen
      # A lookup fails at once and never leaves the pod.
      - {op: add, path: /spec/podTemplate/spec/dnsPolicy, value: None}
      - {op: add, path: /spec/podTemplate/spec/dnsConfig, value: {nameservers: [127.0.0.1]}}
