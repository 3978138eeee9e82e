tenants:
  default:
    quota: {open: 1000, awake: 100}
profiles:
  default:
    pool: lullwake-identity
    identity: true
    spares: 2
    egress: {} # nothing is allowed until you list it; see docs/egress.md
