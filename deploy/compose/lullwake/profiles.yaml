# The services follow this file as it changes. docs/configuration.md lists its keys.
tenants:
  default:
    tokens:
      # The token is lwk_compose. To have one that is secret, run lullwake token.
      compose:
        sha256: 71c363a69643fc6a757decd3b12df7e86754f626210e5f61752939b397b829ad
profiles:
  default:
    idleTimeout: 5m
