# In a folder of its own, so that the ServiceAccount's name gets no suffix.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -identity
resources:
  - ../../base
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
            - port: 8423 # and its --listen
      # A lookup fails at once and never leaves the pod.
      - {op: add, path: /spec/podTemplate/spec/dnsPolicy, value: None}
      - {op: add, path: /spec/podTemplate/spec/dnsConfig, value: {nameservers: [127.0.0.1]}}
      - {op: add, path: /spec/podTemplate/spec/serviceAccountName, value: lullwake-sandbox}
      # It runs from its own image, because the sandbox can write to /lullwake.
      # It has no probe: a pooled pod is ready long before it has an identity.
      - op: add
        path: /spec/podTemplate/spec/containers/-
        value:
          name: identity
          image: ghcr.io/lullwake/lullwake-runner:v0.2.0
          imagePullPolicy: IfNotPresent
          command: [lullwake-runner, sidecar]
          securityContext:
            runAsUser: 1001
            runAsGroup: 1001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {cpu: "1", memory: 64Mi}
          # No other container may mount these.
          volumeMounts:
            - {name: identity-state, mountPath: /run/lullwake}
            - {name: identity-token, mountPath: /var/run/secrets/lullwake, readOnly: true}
      - op: add
        path: /spec/podTemplate/spec/volumes/-
        value: {name: identity-state, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
      - op: add
        path: /spec/podTemplate/spec/volumes/-
        value:
          name: identity-token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: lullwake-broker, expirationSeconds: 600}
