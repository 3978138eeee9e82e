# Every key, with a value that is not its default.
tenants:
  acme:
    namespace: acme-sandboxes
    profiles: [agent, script]
    defaultProfile: agent
    quota: {open: 200, awake: 20, wait: 90s}
    tokens:
      ci:
        sha256: 2CF24DBA5FB0A30E26E83B2AC5B9E29E1B161E5C1FA7425E73043362938B9824
        session: build
        expires: "2030-01-02T15:04:05Z"
profiles:
  agent:
    pool: [zone-a, zone-b]
    container: main
    ephemeral: true
    shutdownPolicy: Retain
    idleTimeout: 10m
    maxLifetime: 14d
    startTimeout: 1m30s
    commandTimeout: 600
    turnTimeout: 2h
    limits: {idleTimeout: 1h, maxLifetime: 30d, commandTimeout: 3h, volumeSize: 20Gi}
    reopen: true
    concurrent: true
    maxConcurrent: 4
    maxEventSize: 64Ki
    maxOutput: 1.5MiB
    maxFileSize: 2GB
    harness:
      kind: http
      command: [agent, --name, " a b "]
      cwd: repo
      port: 8080
      path: /turns
      readyTimeout: 5s
    servers:
      web: {command: npm start, cwd: site}
    tools:
      exec: {allow: [git, go test], deny: git push}
      read: {deny: .env}
      write: allow
      terminals: deny
      ports: {allow: [80, 3000-3999]}
    types:
      com.example.*: activity
      com.example.review.*: turn
      com.example.review.seen: activity
    eventRate: 5
  script:
    harness: {kind: command, command: ./turn}
issuers:
  login:
    issuer: https://login.example.com
    audience: lullwake
    algorithms: [RS256, EdDSA]
    jwksUrl: https://login.example.com/keys
    tenants: acme
    tenantClaim: org
    sessionClaim: sid
  backend: {issuer: backend, audience: lullwake, algorithms: ES256, keyFile: backend.pem, tenants: [acme]}
hooks:
  tickets:
    tenant: acme
    signature: standard
    secretFile: [new.secret, old.secret]
    secretEnv: TICKETS_SECRET
    tolerance: 1m
    rules:
      - event: ticket.*
        when: {data.state: [open, stalled]}
        unless: {data.spam: true}
        action: turn
        session: ticket-{data.queue}-{data.id}
        profile: script
