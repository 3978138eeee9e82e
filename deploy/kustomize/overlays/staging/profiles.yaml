tenants:
  default:
    quota: {open: 200, awake: 20}
profiles:
  default:
    pool: lullwake-egress
    spares: 2
    egress: {} # nothing is allowed until you list it; see docs/egress.md
