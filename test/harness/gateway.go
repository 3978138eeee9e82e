package harness

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"slices"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/dev/ports"
)

// runSecret is in every token and signing secret, so that only this run can use its gateways.
var runSecret = rand.Text() + rand.Text()

// WithGateway runs a gateway too, with ports under *.lullwake.localhost. Each tenant gets [TokenFor] it.
func WithGateway() Option { return func(o *options) { o.gateway = true } }

// TokenFor returns a tenant's bearer token.
func TokenFor(tenant string) string { return "lwk_" + tenant + "_" + runSecret }

// AddGateway starts another replica with flags of its own, and returns it and its URL.
func (s *Stack) AddGateway(flags ...string) (*Process, string) {
	s.t.Helper()
	p, url := s.gateway(fmt.Sprintf("gateway-%d", len(s.processes)), flags)
	s.processes = slices.Insert(s.processes, 0, p)
	p.Start()
	return p, url
}

func (s *Stack) gateway(name string, flags []string) (*Process, string) {
	block, err := ports.Reserve(0)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = block.Close() })
	secretFile, address := s.path(name+".secret"), ports.Address(block.Port(0))
	require.NoError(s.t, os.WriteFile(secretFile, []byte(runSecret), 0o600))
	return s.program(name, Binary(s.t, "lullwake-gateway"), readyLine, append([]string{
		"--nats-url", s.NATSURL, "--config", s.ConfigFile, "--listen", address, "--signing-secret-file", secretFile,
		"--ports-origin", fmt.Sprintf("http://*.lullwake.localhost:%d", block.Port(0)),
	}, flags...)), "http://" + address
}

// SetConfig replaces the profile file. The services take it up a moment later.
func (s *Stack) SetConfig(text string) {
	s.t.Helper()
	content := []byte(cmp.Or(text, "{}"))
	if s.withTokens {
		file := map[string]any{}
		require.NoError(s.t, yaml.Unmarshal(content, &file))
		tenants := mapAt(file, "tenants")
		if len(tenants) == 0 {
			mapAt(tenants, catalog.DefaultName)
		}
		for name := range tenants {
			mapAt(mapAt(tenants, name), "tokens")["harness"] = map[string]string{"sha256": catalog.HashToken(TokenFor(name))}
		}
		var err error
		content, err = yaml.Marshal(file)
		require.NoError(s.t, err)
	}
	require.NoError(s.t, os.WriteFile(s.ConfigFile+".next", content, 0o600))
	require.NoError(s.t, os.Rename(s.ConfigFile+".next", s.ConfigFile))
	if s.Pods != nil {
		s.Pods.publishProfiles(s.t, content)
	}
}

// mapAt returns the map under key, which it makes if there is none.
func mapAt(parent map[string]any, key string) map[string]any {
	child, ok := parent[key].(map[string]any)
	if !ok {
		child = map[string]any{}
		parent[key] = child
	}
	return child
}
