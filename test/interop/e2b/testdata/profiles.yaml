tenants:
  default:
    namespace: lullwake-sandboxes
    profiles: [default, public, strict]
    tokens:
      reader: {sha256: READER_HASH, scopes: [read]}
  other:
    namespace: lullwake-sandboxes
    profiles: [default]
    quota: {open: 1}

profiles:
  default: {pool: lullwake-e2b, dozeFor: 1h}
  public: {pool: lullwake-e2b, publicPorts: true}
  strict:
    pool: lullwake-e2b
    tools:
      terminals: deny
      ports: deny
      exec: deny
      read: {deny: ["**/.env"]}
      write: {deny: [locked]}
