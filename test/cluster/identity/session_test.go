package identity

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// session has an account at the upstreams, under its own name.
type session struct {
	*harness.Session
	t      *testing.T
	rig    *rig
	name   string
	secret string
}

// open does not wait for the sandbox.
func (r *rig) open(t *testing.T, profile string) *session {
	s := &session{Session: r.NewSession(t), t: t, rig: r}
	s.name = s.Address.Session
	s.secret = r.openAccount(s.name)
	s.SendAs("open", &events.SessionOpen{}, map[string]string{"profile": profile})
	t.Cleanup(func() { s.Send(&events.SessionClose{Force: true}) })
	return s
}

// requireWorks has one command use the allow-list and a credential route, with no second try.
func (s *session) requireWorks() {
	s.t.Helper()
	require.Equal(s.t, "hello "+s.name, s.Run(fetch+s.rig.allowedURL("")+" && printf ' ' && "+fetch+"$MODEL_URL/whoami"))
}

// requireFails runs a command that must fail, and returns its standard error.
func (s *session) requireFails(command string) string {
	s.t.Helper()
	id := s.Exec("! " + command)
	s.OK(id)
	return string(s.Output(id, events.Stderr))
}

// variable encodes the value on its way, or a key would be masked.
func (s *session) variable(name string) string {
	s.t.Helper()
	value, err := base64.StdEncoding.DecodeString(s.Run(`printf %s "$` + name + `" | base64`))
	require.NoError(s.t, err)
	return string(value)
}

// caller makes requests as a program in a sandbox would, even while no command could run there.
type caller struct {
	t    *testing.T
	rig  *rig
	from cluster.Network
	key  string
}

func (s *session) caller() caller { return caller{t: s.t, rig: s.rig, from: s.network()} }

func (c caller) withKey(key string) caller {
	c.key = key
	return c
}

func (c caller) routeURL(page string) string {
	base := c.rig.proxyURL()
	if c.key != "" {
		base += identity.KeyPath + c.key
	}
	return base + identity.RoutePath + "model/" + page
}

// client goes through the proxy to all but the broker's own ports, each time on a new connection.
func (c caller) client() *http.Client {
	proxy := &url.URL{Scheme: "http", Host: c.rig.at(c.rig.proxyPort)}
	if c.key != "" {
		proxy.User = url.UserPassword(identity.KeyUser, c.key)
	}
	return &http.Client{Timeout: 2 * harness.Patience, Transport: &http.Transport{
		DialContext: c.from.DialContext, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: c.rig.roots},
		Proxy: func(r *http.Request) (*url.URL, error) {
			if r.URL.Host == proxy.Host || r.URL.Host == c.rig.at(c.rig.attestPort) {
				return nil, nil
			}
			return proxy, nil
		},
	}}
}

// get returns the body of a good reply, or else the status's text, or why there was no reply.
func (c caller) get(target string) string {
	reply, err := c.client().Get(target)
	if err != nil {
		// A refused tunnel's status line has the cause in brackets.
		status, _, _ := strings.Cut(errors.Unwrap(err).Error(), " (")
		return status
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return http.StatusText(reply.StatusCode)
	}
	body, err := io.ReadAll(reply.Body)
	require.NoError(c.t, err)
	return string(body)
}

// ways returns a URL of a page for each way through the proxy: plain HTTP, a tunnel and a route.
func (c caller) ways(page string) [3]string {
	tunnelled := "https://" + strings.Replace(c.rig.at(c.rig.model.port), c.rig.ip, "model.test", 1) + "/" + page
	return [3]string{c.rig.allowedURL(page), tunnelled, c.routeURL(page)}
}

// requireAnswers tries each way once. Unless they are served, no stand-in may see the requests.
func (c caller) requireAnswers(want [3]string) {
	c.t.Helper()
	mark := harness.UniqueName()
	var got [3]string
	for i, target := range c.ways("whoami?" + mark) {
		got[i] = c.get(target)
	}
	require.Equal(c.t, want, got)
	require.Equal(c.t, want[0] == "hello", c.rig.a.saw(mark) || c.rig.model.saw(mark), "whether a stand-in was reached")
}

func servedAs(s *session) [3]string { return [3]string{"hello", "hello", s.name} }

var unknown = [3]string{"Proxy Authentication Required", "Proxy Authentication Required", "Unauthorized"}
