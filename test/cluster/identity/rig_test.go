package identity

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/test/harness"
)

// cacheTime is the broker's default.
const cacheTime = 2 * time.Second

// profiles allows decoy.test so that neither B's port nor its address is in itself a reason to refuse.
const profiles = `
tenants:
  default: {namespace: $namespace, defaultProfile: keyed}
profiles:
  keyed:
    pool: lullwake-egress
    egress: &egress
      allow: ["a.test:$a", "decoy.test:$b", "model.test:$model"]
      privateRanges: [$ip/32]
      routes:
        model:
          upstream: https://model.test:$model/v1
          variable: MODEL_URL
          placeholder: MODEL_KEY
          header: X-Api-Key
          secretFile: "$dir/{tenant}.{session}.secret"
          caFile: $dir/cert.pem
        git:
          upstream: https://git.test:$git
          variable: GIT_URL
          username: x-access-token
          secretFile: "$dir/{tenant}.{session}.secret"
          caFile: $dir/cert.pem
  attested: {pool: lullwake-identity, identity: true, egress: *egress}
  shut-in: {pool: lullwake-identity, identity: true, egress: {}}
  by-hand: {pool: lullwake-identity}
  warm: {pool: warm, identity: true, egress: *egress}
  git: {pool: git, identity: true, egress: *egress}
  fenced: {pool: fenced, identity: true, egress: *egress}
  no-sidecar: {pool: no-sidecar, identity: true, egress: *egress}
  misdirected: {pool: misdirected, identity: true, egress: *egress}
`

// rig is a stack with stand-ins for all that its sandboxes may call. It starts with no broker.
type rig struct {
	*harness.Stack
	site
	*place

	t     *testing.T
	dir   string
	store *store.Store
	keys  identity.Keys
	roots *x509.CertPool

	proxyPort, attestPort, sparePort int

	a, b, model, git *server
	accounts         accounts
	resumeReply      chan struct{}
	dns              *resolver
	// toNATS is the brokers' only way to the store.
	toNATS *relay
}

func newRig(t *testing.T, workerFlags ...string) *rig {
	r := &rig{t: t, dir: t.TempDir(), site: site{ip: "127.0.0.1"}, roots: x509.NewCertPool(), resumeReply: make(chan struct{})}
	block, err := ports.Reserve(0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = block.Close() })
	r.proxyPort, r.attestPort, r.sparePort = block.Port(0), block.Port(1), block.Port(2)
	namespace := r.prepareCluster()

	cert, key := r.certificate(t)
	pair, err := tls.X509KeyPair(cert, key)
	require.NoError(t, err)
	r.roots.AppendCertsFromPEM(cert)
	r.write("cert.pem", string(cert))
	r.write("key.pem", string(key))
	r.keys = identity.Keys{rand.Text() + rand.Text()}
	r.write("key-secret", r.keys[0])
	r.a, r.b, r.dns = r.serve(t, openSite()), r.serve(t, openSite()), r.resolve(t)
	r.model = r.serve(t, modelAPI(&r.accounts, r.resumeReply), pair)
	r.git = r.serve(t, gitHost(&r.accounts, r.dir), pair)

	values := map[string]any{"namespace": namespace, "dir": r.dir, "ip": r.ip, "a": r.a.port, "b": r.b.port, "model": r.model.port, "git": r.git.port}
	r.Stack = harness.Start(t,
		harness.WithConfig(os.Expand(profiles, func(name string) string { return fmt.Sprint(values[name]) })),
		harness.WithFlags(harness.Worker, "--proxy-url", r.proxyURL(), "--key-secret-file", r.path("key-secret"),
			"--broker-url", r.brokerURL(), "--broker-ca-file", r.path("cert.pem")),
		harness.WithFlags(harness.Worker, workerFlags...))
	r.store, err = store.Open(t.Context(), r.Conn)
	require.NoError(t, err)
	r.toNATS = r.relay(t, r.natsURL().Host)
	return r
}

func TestMain(m *testing.M) { harness.Main(m) }

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }
func (r *rig) proxyURL() string        { return "http://" + r.at(r.proxyPort) }
func (r *rig) brokerURL() string       { return "https://" + r.at(r.attestPort) }

// allowedURL is a page that the allow-list lets through.
func (r *rig) allowedURL(page string) string {
	return fmt.Sprintf("http://a.test:%d/%s", r.a.port, page)
}

func (r *rig) write(name, content string) {
	require.NoError(r.t, os.WriteFile(r.path(name), []byte(content), 0o600))
}

func (r *rig) natsURL() *url.URL {
	parsed, err := url.Parse(r.NATSURL)
	require.NoError(r.t, err)
	return parsed
}

// addBroker starts one that both attests and is the proxy.
func (r *rig) addBroker(flags ...string) *harness.Process {
	nats := r.natsURL()
	nats.Host = r.toNATS.address
	all := []string{
		"--nats-url", nats.String(), "--resolver", r.dns.address,
		"--proxy-listen", r.at(r.proxyPort), "--key-secret-file", r.path("key-secret"),
	}
	if harness.OnKubernetes {
		all = append(all, "--kubeconfig", r.path("kubeconfig"),
			"--listen", r.at(r.attestPort), "--tls-cert", r.path("cert.pem"), "--tls-key", r.path("key.pem"))
	}
	return r.AddBroker(r.Inside, append(all, flags...)...)
}

// openAccount gives a session a secret of its own at the upstreams.
func (r *rig) openAccount(session string) (secret string) {
	secret = "sk-" + strings.ToLower(rand.Text())
	r.accounts.Store(secret, session)
	r.write(catalog.DefaultName+"."+session+".secret", secret+"\n")
	return secret
}
