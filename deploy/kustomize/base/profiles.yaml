tenants:
  default: {}
profiles:
  default: {}
