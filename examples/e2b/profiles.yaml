# E2B's two stock templates, as profiles. Pass it as --config.
tenants:
  default:
    quota: {open: 200, awake: 50}

profiles:
  # A paused sandbox keeps its processes for dozeFor, and after that only its files.
  base: &e2b
    pool: lullwake-e2b
    dozeFor: 24h
  code-interpreter-v1: *e2b
  default: *e2b
