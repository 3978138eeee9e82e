package provision

import (
	"encoding/base64"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/pkg/events"
)

var (
	address  = events.Address{Tenant: "t", Session: "s"}
	openedAt = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	routed   = &catalog.Egress{Routes: map[string]catalog.Route{"model": {Variable: "MODEL_URL", Placeholder: "MODEL_KEY"}}}
	complete = Egress{ProxyURL: url.URL{Scheme: "http", Host: "proxy:3128"}, BrokerURL: "https://broker", Keys: identity.Keys{"secret"}, KeyLife: identity.KeyLife}
)

func TestAnIdentityPutsNoKeyInTheSandbox(t *testing.T) {
	env := complete.Env(catalog.Profile{Identity: true, Egress: routed}, address, openedAt, openedAt)
	require.Equal(t, "http://proxy:3128", env["https_proxy"])
	require.Equal(t, "http://proxy:3128/routes/model", env["MODEL_URL"])
	require.Equal(t, "localhost,127.0.0.1,::1,proxy", env["NO_PROXY"])
	require.NotEmpty(t, env["MODEL_KEY"])
	require.NotContains(t, env, keyVariable)
	require.True(t, complete.IsAddress(env["MODEL_URL"]))
	require.False(t, complete.IsAddress(env["NO_PROXY"]))

	require.Empty(t, complete.Env(catalog.Profile{}, address, openedAt, openedAt))
}

func TestALongSessionGetsAFreshKeyBeforeTheOldOneEnds(t *testing.T) {
	local := complete
	local.KeysOnly = true
	after := func(hours int) map[string]string {
		return local.Env(catalog.Profile{Identity: true, Egress: routed}, address, openedAt, openedAt.Add(time.Duration(hours)*time.Hour))
	}
	first := after(0)[keyVariable]
	require.Equal(t, "http://session:"+first+"@proxy:3128", after(0)["HTTPS_PROXY"])
	require.Equal(t, "http://proxy:3128/keys/"+first+"/routes/model", after(0)["MODEL_URL"])
	require.Equal(t, after(0), after(11), "a harness is restarted when its variables change")

	_, err := local.Keys.Verify(first, openedAt.Add(24*time.Hour))
	require.ErrorContains(t, err, "expired")
	holder, err := local.Keys.Verify(after(13)[keyVariable], openedAt.Add(24*time.Hour))
	require.NoError(t, err)
	require.Equal(t, address, holder.Address)
}

func TestByDefaultWhatAProgramHoldsOrStoresStaysGood(t *testing.T) {
	settings, profile, later := complete, catalog.Profile{Egress: routed}, openedAt.AddDate(1, 0, 0)
	settings.KeyLife = 0
	env := settings.Env(profile, address, openedAt, openedAt)
	require.Equal(t, env, settings.Env(profile, address, openedAt, later), "servers are restarted when their variables change")
	_, err := settings.Keys.Verify(env[keyVariable], later)
	require.NoError(t, err)
}

func TestOnlyAnAPIClientsURLHasTheKey(t *testing.T) {
	env := complete.Env(catalog.Profile{Egress: &catalog.Egress{Routes: map[string]catalog.Route{
		"git": {Variable: "GIT_URL", Username: "robot", Placeholder: "GIT_TOKEN"}, "npm": {Variable: "NPM_URL"},
	}}}, address, openedAt, openedAt)
	require.Equal(t, "http://lullwake.internal/routes/git", env["GIT_URL"])
	require.Equal(t, "http://lullwake.internal/routes/npm", env["NPM_URL"])
	require.Equal(t, "lullwake.internal", env["PIP_TRUSTED_HOST"])
	require.Equal(t, "1", env["NODE_USE_ENV_PROXY"])
}

func TestEachKeyThatAProcessMayHoldIsASecret(t *testing.T) {
	profile, later, rotated := catalog.Profile{Egress: routed}, openedAt.Add(13*time.Hour), complete
	rotated.Keys = identity.Keys{"newer", "secret"}
	secrets := rotated.Secrets(profile, address, openedAt, later)
	for _, env := range []map[string]string{
		complete.Env(profile, address, openedAt, openedAt), complete.Env(profile, address, openedAt, later), rotated.Env(profile, address, openedAt, later),
	} {
		require.Contains(t, secrets, env[keyVariable])
		require.Contains(t, secrets, base64.StdEncoding.EncodeToString([]byte("session:"+env[keyVariable])))
	}
	require.Empty(t, complete.Secrets(catalog.Profile{Identity: true, Egress: routed}, address, openedAt, later))
}

func TestAMissingSettingIsNamed(t *testing.T) {
	keyed, attested := catalog.Profile{Egress: routed}, catalog.Profile{Identity: true, Egress: routed}
	require.NoError(t, new(Egress).Check(catalog.Profile{}))
	require.ErrorContains(t, new(Egress).Check(keyed), "--proxy-url")
	require.ErrorContains(t, new(Egress).Check(attested), "--broker-url")
	keyless := complete
	keyless.Keys = nil
	require.ErrorContains(t, keyless.Check(keyed), "--key-secret-file")
	require.NoError(t, keyless.Check(attested))
}
