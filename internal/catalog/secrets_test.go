package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestNoNameLeadsToASecretThatWasNotGiven(t *testing.T) {
	catalog := parse(t, `
tenants: {acme: {profiles: default}, acme-git: {profiles: default}, shared: {profiles: default}, ops: {profiles: [default, admin]}}
profiles:
  default:
    egress:
      routes:
        a: {upstream: "https://a.test", variable: A, secretFile: ["s/{tenant}/{session}", "s/{tenant}/default", "t/{tenant}"]}
        b: {upstream: "https://b.test", variable: B, secretFile: "t/{tenant}-git"}
  admin:
    egress:
      routes:
        c: {upstream: "https://c.test", variable: C, secretFile: ["./s/{tenant}/db", "s/{tenant}/{session}-prod", t/shared]}
hooks:
  h: {tenant: ops, signature: github, secretFile: s/acme/hook, rules: {action: ignore}}
`)
	for _, c := range []struct {
		file            SecretFile
		tenant, session string
		withheld        bool
	}{
		{"s/{tenant}/{session}", "acme", "demo", false},
		{"s/{tenant}/{session}", "acme", "default", false},
		{"s/{tenant}/{session}", "acme", "db", true},
		{"s/{tenant}/{session}", "acme", "x-prod", true},
		{"s/{tenant}/{session}", "acme", "hook", true},
		{"s/{tenant}/{session}", "ops", "db", false},
		{"s/{tenant}/default", "acme", "demo", false},
		{"t/{tenant}", "acme", "demo", false},
		{"t/{tenant}", "acme-git", "demo", true},
		{"t/{tenant}", "shared", "demo", true},
		{"t/{tenant}-git", "acme", "demo", false},
		{"t/shared", "ops", "demo", false},
	} {
		assert.Equal(t, c.withheld, catalog.Withholds(c.file, events.Address{Tenant: c.tenant, Session: c.session}), "%+v", c)
	}
}
