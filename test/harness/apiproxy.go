package harness

import (
	"context"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
)

// APIProxy stands between services and the real API server, so that one test can take that
// server away without disturbing the others.
type APIProxy struct {
	// Kubeconfig is a file that leads through the proxy.
	Kubeconfig string

	mu     sync.Mutex
	fails  func(*http.Request) bool
	failed int
	open   map[*http.Request]context.CancelFunc
}

// NewAPIProxy starts a proxy whose clients act as user, or as the administrator if that is empty.
func NewAPIProxy(t testing.TB, user string) *APIProxy {
	t.Helper()
	cluster := Cluster(t)
	// Exec streams upgrade their connection, which only HTTP/1.1 can.
	cluster.NextProtos, cluster.Impersonate.UserName = []string{"http/1.1"}, user
	transport, err := rest.TransportFor(cluster)
	require.NoError(t, err)
	target, err := url.Parse(cluster.Host)
	require.NoError(t, err)
	upstream := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}

	p := &APIProxy{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), open: map[*http.Request]context.CancelFunc{}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cut := context.WithCancel(r.Context())
		defer p.leave(r)
		if !p.enter(r, cut) {
			http.Error(w, "the API server is away", http.StatusServiceUnavailable)
			return
		}
		upstream.ServeHTTP(w, r.WithContext(ctx))
	}))
	server.Config.ErrorLog = upstream.ErrorLog
	server.StartTLS()
	t.Cleanup(func() {
		p.Down()
		server.Close()
	})
	require.NoError(t, clientcmd.WriteToFile(clientapi.Config{
		CurrentContext: "proxy",
		Contexts:       map[string]*clientapi.Context{"proxy": {Cluster: "proxy"}},
		Clusters: map[string]*clientapi.Cluster{"proxy": {
			Server:                   server.URL,
			CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		}},
	}, p.Kubeconfig))
	return p
}

// Option sends a stack's worker and watcher through the proxy.
func (p *APIProxy) Option() Option {
	return func(o *options) {
		WithFlags(Worker, "--kubeconfig", p.Kubeconfig)(o)
		WithFlags(Watcher, "--kubeconfig", p.Kubeconfig)(o)
	}
}

// Fail answers 503 to the requests that match, and cuts those that are under way. Nil fails none.
func (p *APIProxy) Fail(matches func(*http.Request) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fails, p.failed = matches, 0
	for r, cut := range p.open {
		if matches != nil && matches(r) {
			cut()
		}
	}
}

// Down fails every request.
func (p *APIProxy) Down() { p.Fail(func(*http.Request) bool { return true }) }

// Failed counts the requests refused since the last call of Fail.
func (p *APIProxy) Failed() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failed
}

func (p *APIProxy) enter(r *http.Request, cut context.CancelFunc) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open[r] = cut
	if p.fails != nil && p.fails(r) {
		p.failed++
		return false
	}
	return true
}

func (p *APIProxy) leave(r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open[r]()
	delete(p.open, r)
}
