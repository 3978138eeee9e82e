# For the Prometheus Operator, and a Grafana that loads dashboards from ConfigMaps.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scrape.yaml
  - rules.yaml
configMapGenerator:
  - name: lullwake-dashboard
    namespace: lullwake
    files: [lullwake.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
patches:
  - target: {kind: PrometheusRule, name: lullwake}
    patch: |
      - {op: add, path: /metadata/namespace, value: lullwake}
