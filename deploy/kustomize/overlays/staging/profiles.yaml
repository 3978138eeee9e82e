tenants:
  default:
    quota: {open: 200, awake: 20}
profiles:
  default:
    pool: lullwake-egress
    egress: {allow: []}
