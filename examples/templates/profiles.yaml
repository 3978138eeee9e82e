# A profile for each example. Pass it as --config.
tenants:
  default:
    quota: {open: 200, awake: 20}

profiles:
  default: {}
  python: {pool: lullwake-python, dozeFor: 1h, limits: {resources: {cpu: 4, memory: 8Gi}}}
  jupyter: {pool: lullwake-jupyter, dozeFor: 1h, limits: {resources: {cpu: 4, memory: 8Gi}}}
  node: {pool: lullwake-node, dozeFor: 1h, limits: {resources: {cpu: 4, memory: 8Gi}}}
  offline: {pool: lullwake-offline}
  ephemeral: {pool: lullwake-ephemeral, ephemeral: true, reopen: true}
  datasets: {pool: lullwake-datasets}
  custom:
    pool: lullwake-custom
    limits: {volumeSize: 20Gi}
  service: {pool: lullwake-service, idleTimeout: 1h}
  egress:
    pool: lullwake-egress
    egress: {allow: [packages.example.com]}
  identity:
    pool: lullwake-identity
    identity: true
    egress: {allow: [packages.example.com]}
  gvisor: {pool: lullwake-gvisor}
  kata: {pool: lullwake-kata, startTimeout: 10m}
  nitro: {pool: lullwake-nitro, startTimeout: 10m}
