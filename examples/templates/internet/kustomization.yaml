# A component that lets a template's pods reach public addresses, and nothing in or beside the cluster.
# If your cluster's own addresses are public ones, add them to the exceptions.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: SandboxTemplate}
    patch: |
      - op: add
        path: /spec/networkPolicy/egress/-
        value:
          to:
            - ipBlock:
                cidr: 0.0.0.0/0
                except:
                  - 10.0.0.0/8
                  - 172.16.0.0/12
                  - 192.168.0.0/16
                  - 169.254.0.0/16 # link-local, with the clouds' metadata services
                  - 168.63.129.16/32 # Azure's host agent
                  # Not private, but clusters put pods and Services there too.
                  - 100.64.0.0/10
                  - 192.0.0.0/24
                  - 198.18.0.0/15
                  - 240.0.0.0/4
            - ipBlock:
                cidr: 2000::/3 # global unicast
      # The cluster's DNS is out of reach.
      - {op: add, path: /spec/podTemplate/spec/dnsPolicy, value: None}
      - {op: add, path: /spec/podTemplate/spec/dnsConfig, value: {nameservers: [8.8.8.8, 1.1.1.1]}}
