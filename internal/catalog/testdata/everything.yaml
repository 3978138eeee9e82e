# Every key, with a value that is not its default.
tenants:
  acme:
    namespace: acme-sandboxes
    profiles: [agent, script]
    defaultProfile: agent
    quota: {open: 200, awake: 20, wait: 90s, storage: 5Gi, snapshots: 50Gi}
    tokens:
      ci:
        sha256: 2CF24DBA5FB0A30E26E83B2AC5B9E29E1B161E5C1FA7425E73043362938B9824
        session: build
        scopes: [exec, read]
        expires: "2030-01-02T15:04:05Z"
profiles:
  agent:
    pool: [zone-a, zone-b]
    container: main
    ephemeral: true
    shutdownPolicy: Retain
    sleep: volume
    idleTimeout: 10m
    maxLifetime: 14d
    maxAsleep: 3d
    gracePeriod: 8s
    startTimeout: 1m30s
    commandTimeout: 600
    turnTimeout: 2h
    limits: {idleTimeout: 1h, maxLifetime: 30d, maxAsleep: 7d, commandTimeout: 3h, volumeSize: 20Gi}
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
    spares: 3
    dozeFor: 45m
    limits: {dozeFor: 4h, resources: {cpu: 1.5, memory: 4Gi}}
    offline: false
    publicPorts: true
    identity: true
    egress:
      allow: [pypi.example, "*.example.org:8000-8100", "[fd00::7]:22"]
      privateRanges: [10.1.0.0/16, fd00::8]
      maxConnections: 8
      routes:
        model:
          upstream: https://API.example.net:8443/v1/
          variable: MODEL_URL
          placeholder: MODEL_KEY
          secretFile: ["keys/{tenant}/{session}", keys/shared]
          header: x-key
          scheme: Key
          caFile: ca.pem
        git: {upstream: "https://git.example.net", variable: GIT_URL, secretFile: keys/git, username: robot}
issuers:
  login:
    issuer: https://login.example.com
    audience: lullwake
    algorithms: [RS256, EdDSA]
    jwksUrl: https://login.example.com/keys
    tenants: acme
    tenantClaim: org
    sessionClaim: sid
    scopesClaim: scope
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
  pushes: {tenant: acme, signature: github, secretEnv: PUSHES_SECRET, identifyBy: delivery, rules: {action: ignore}}
