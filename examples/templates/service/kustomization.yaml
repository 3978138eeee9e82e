# A stable hostname, for callers in the cluster. Calls to it neither wake a session nor keep it awake.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -service
resources:
  - ../base
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      - {op: add, path: /spec/service, value: true}
      # The name alone lets no traffic in.
      - op: add
        path: /spec/networkPolicy/ingress/-
        value:
          from:
            - namespaceSelector:
                matchLabels: {lullwake.dev/calls-sandboxes: "true"}
          ports:
            - port: 8080
