package broker

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestABrokerAttestsEnforcesAndReports(t *testing.T) {
	r := newRig(t)
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		return listener
	}
	// The site also lends the broker its certificate.
	site := httptest.NewTLSServer(http.NotFoundHandler())
	defer site.Close()
	c := Config{
		NATS: r.conn, Catalog: r.catalog, Proxy: listen(), Resolver: net.DefaultResolver, Cache: DefaultCache, OnCluster: true,
		Attestation: &Attestation{
			Listener: listen(), TLS: site.TLS, Pods: r.cluster, Reviews: r.authority.Reviews, ServiceAccount: serviceAccount, Lease: DefaultLease,
		},
	}
	r.background(func(ctx context.Context) error { return Run(ctx, c) })
	status := func(response *http.Response, err error) int {
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	proxied := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: c.Proxy.Addr().String()})}}
	defer proxied.CloseIdleConnections()
	fetch := func() int { return status(proxied.Get("http://" + site.Listener.Addr().String())) } //nolint:bodyclose // status does.

	s := r.pending("s", netip.MustParseAddr("127.0.0.1"))
	assert.Equal(t, http.StatusProxyAuthRequired, fetch())

	reports, err := r.conn.SubscribeSync(s.request.OutSubject(events.KindAgent))
	require.NoError(t, err)
	body, err := json.Marshal(s.request)
	require.NoError(t, err)
	attestURL := "https://" + c.Attestation.Listener.Addr().String() + identity.AttestPath
	require.Equal(t, http.StatusOK, status(site.Client().Post(attestURL, "application/json", bytes.NewReader(body)))) //nolint:bodyclose // status does.
	assert.Equal(t, http.StatusForbidden, fetch())
	report, err := reports.NextMsg(patience)
	require.NoError(t, err)
	var denial struct {
		Type, Source string
		Data         events.EgressDenied
	}
	require.NoError(t, json.Unmarshal(report.Data, &denial))
	assert.Equal(t, events.TypeEgressDenied, denial.Type)
	assert.Equal(t, s.request.Source(), denial.Source)
	assert.Equal(t, site.Listener.Addr().String(), denial.Data.Target)
}
