# secrets.sh starts lullwake/profiles.yaml from this, and the services follow that one as it changes.
# docs/configuration.md lists its keys.
tenants:
  default:
    tokens:
      # The token is GATEWAY_TOKEN in .env. For another, run lullwake token.
      compose:
        sha256: HASH
profiles:
  default:
    idleTimeout: 5m
