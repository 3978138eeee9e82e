//go:build !cluster && !interop

package dev

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestEgressNeedsOnlyAProfile(t *testing.T) {
	t.Parallel()
	site := func() *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
		t.Cleanup(server.Close)
		return server
	}
	allowed, other := site(), site()
	profiles := filepath.Join(t.TempDir(), "profiles.yaml")
	require.NoError(t, os.WriteFile(profiles, fmt.Appendf(nil, `profiles: {default: {identity: true, egress: {allow: "%s"}}}`, allowed.Listener.Addr()), 0o600))
	f := newFolder(t)
	first := f.start("--config", profiles)

	// The key would be masked if it were printed as it is.
	address, err := base64.StdEncoding.DecodeString(first.session("demo").Run(`printf %s "$HTTP_PROXY" | base64`))
	require.NoError(t, err)
	proxy, err := url.Parse(string(address))
	require.NoError(t, err)
	require.Contains(t, first.output(), "Egress proxy http://"+proxy.Host+"\n")
	client := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}}
	status := func(server *httptest.Server) int {
		response, err := client.Get(server.URL)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	assert.Equal(t, http.StatusTeapot, status(allowed))
	assert.Equal(t, http.StatusForbidden, status(other))

	// A fork has a key of its own.
	parent, fork := first.session("demo"), first.session("fork")
	fork.OK(fork.Send(&events.SessionOpen{From: parent.OK(parent.Send(&events.SnapshotCreate{})).Snapshot}))
	inherited, err := base64.StdEncoding.DecodeString(fork.Run(`{ env; grep -rs "" .; } | grep lwk1_ | base64`))
	require.NoError(t, err)
	key, _ := proxy.User.Password()
	assert.Contains(t, string(inherited), "LULLWAKE_KEY=lwk1_")
	assert.NotContains(t, string(inherited), key)

	// What a process was told still holds after a restart, and until the session closes.
	first.stop()
	session := f.start("--config", profiles).session("demo")
	assert.Equal(t, http.StatusTeapot, status(allowed))
	session.OK(session.Send(&events.SessionClose{}))
	require.Eventually(t, func() bool { return status(allowed) == http.StatusProxyAuthRequired }, harness.Patience, 50*time.Millisecond)
}
