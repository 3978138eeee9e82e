tenants:
  default: {}
profiles:
  default:
    spares: 2
