package catalog

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/internal/allowlist"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestEgressKeysAreRead(t *testing.T) {
	p := resolved(t, parse(t, read(t, everythingFile)), "acme", "script")
	assert.True(t, p.Identity)
	assert.True(t, p.Egress.Allow.Allows(allowlist.Target{Host: "a.example.org", Port: 8100}))
	assert.Equal(t, "[10.1.0.0/16 fd00::8/128]", fmt.Sprint(p.Egress.PrivateRanges))
	assert.Equal(t, 8, p.Egress.MaxConnections)
	assert.Equal(t, map[string]Route{
		"model": {
			Variable: "MODEL_URL", Placeholder: "MODEL_KEY", Upstream: allowlist.Target{Host: "api.example.net", Port: 8443}, Path: "/v1",
			CAFile: "ca.pem", SecretFiles: []SecretFile{"keys/{tenant}/{session}", "keys/shared"}, Header: "X-Key", Scheme: "Key",
		},
		"git": {
			Variable: "GIT_URL", Upstream: allowlist.Target{Host: "git.example.net", Port: 443},
			SecretFiles: []SecretFile{"keys/git"}, Header: "Authorization", Scheme: "Basic", Username: "robot",
		},
	}, p.Egress.Routes)
	assert.Equal(t, "keys/acme/demo", p.Egress.Routes["model"].SecretFiles[0].For(events.Address{Tenant: "acme", Session: "demo"}))
}

func TestAnEmptyEgressStillPointsAtTheProxy(t *testing.T) {
	for _, empty := range []string{"", "{}"} {
		assert.NotNil(t, resolved(t, parse(t, "profiles: {default: {egress: "+empty+"}}"), "default", "").Egress)
	}
}
