tenants:
  default:
    quota: {open: 1000, awake: 100}
profiles:
  default:
    pool: lullwake-identity
    identity: true
    egress: {allow: []}
