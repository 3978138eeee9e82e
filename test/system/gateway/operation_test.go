package gateway

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

func TestOutagesAreReportedAndLoseNothing(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.OwnNATS(), harness.WithGateway())
	c := callerOf(t, stack)
	s, path := c.newSession()
	awaitStatus := func(path string, status int) { s.Await(path, func() bool { return c.get(path).status == status }) }
	open := c.stream(path + "/events")

	stack.Ingest.Stop()
	awaitStatus("/healthz", http.StatusServiceUnavailable)
	awaitStatus("/readyz", http.StatusOK)
	c.postEvent(path+"/events", "1", "exec", command("echo stored")).is(http.StatusAccepted)

	stack.NATS.Stop()
	awaitStatus("/readyz", http.StatusServiceUnavailable)
	c.get("/livez").is(http.StatusOK)
	// Without an answer, the gateway must not say that there is no such session.
	status := c.begin(http.MethodGet, path, 0)
	c.postEvent(path+"/events", "2", "exec", command("echo again")).problem(http.StatusServiceUnavailable, "unavailable", "again")
	status.reply().problem(http.StatusServiceUnavailable, "unavailable", "again")

	stack.NATS.Start()
	stack.Ingest.Start()
	awaitStatus("/healthz", http.StatusOK)
	assert.Equal(t, "again\n", stdout(c.postEvent(path+"/events"+patiently, "2", "exec", command("echo again")).result()))
	open.until("stored")
}

func TestStoppingAnswersWhoeverWaits(t *testing.T) {
	c, replica := callingReplica(t)
	s, path := c.newSession()
	event := structured("1", "exec", command("echo started; sleep 600"))
	waiting := c.begin(http.MethodPost, path+"/events"+patiently, len(event))
	waiting.say(event)
	s.AwaitOutput("1", "started")
	replica.Stop()
	assert.Equal(t, "1", waiting.reply().is(http.StatusAccepted).field("id"))
}

func TestTLSAndHosts(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	file := filepath.Join(t.TempDir(), "tls.pem")
	require.NoError(t, os.WriteFile(file, both, 0o600))
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(both))

	c, _ := callingReplica(t, "--tls-cert", file, "--tls-key", file, "--hosts=127.0.0.1", "--client-timeout=2s")
	c.base = strings.Replace(c.base, "http:", "https:", 1)
	send := func(r *http.Request) reply {
		response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}).RoundTrip(r)
		require.NoError(t, err)
		defer response.Body.Close()
		assert.Equal(t, 2, response.ProtoMajor)
		return c.read(r, response)
	}
	// HTTP/2 has deadlines of its own, which a wait must outlast too.
	_, path := c.newSession()
	event := strings.NewReader(structured("1", "exec", command("sleep 3; echo late")))
	assert.Equal(t, "late\n", stdout(send(c.request(http.MethodPost, path+"/events"+patiently, event)).result()))
	send(c.request(http.MethodGet, path, nil, "Host", "other.example")).problem(http.StatusMisdirectedRequest, "unknown_host", "other.example")
}

func TestBadSettingsStopTheGateway(t *testing.T) {
	t.Parallel()
	short := filepath.Join(t.TempDir(), "short")
	require.NoError(t, os.WriteFile(short, []byte("hunter2\n"), 0o600))
	for flag, cause := range map[string]string{
		"--cors-origins=*":                        "no path or wildcard",
		"--cors-origins=https://app.example/page": "no path or wildcard",
		"--rate=0":                        "--rate",
		"--tls-key=key.pem":               "give both",
		"--ports-origin=https://example":  "must be like",
		"--ports-origin=http://*.example": "must be https",
		"--signing-secret-file=" + short:  "at least 32 characters",
	} {
		program := exec.Command(harness.Binary(t, "lullwake-gateway"), flag)
		program.Env = harness.Environ()
		output, _ := program.CombinedOutput()
		assert.Equal(t, 2, program.ProcessState.ExitCode(), flag)
		assert.Contains(t, string(output), cause)
		assert.Contains(t, string(output), "--config")
		assert.NotContains(t, string(output), "hunter2")
	}
}
