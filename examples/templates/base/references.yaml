# Makes a pool follow the renaming of its template.
nameReference:
  - kind: SandboxTemplate
    fieldSpecs:
      - {kind: SandboxWarmPool, path: spec/sandboxTemplateRef/name}
