package provision

import (
	"encoding/base64"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	keyVariable = "LULLWAKE_KEY"
	placeholder = "added-by-the-proxy"
)

// Egress gives a sandbox its way out: the broker's address as it sees it, and a key or an identity.
type Egress struct {
	// ProxyURL has a scheme and a host, and nothing else.
	ProxyURL url.URL
	Keys     identity.Keys
	// KeyLife is zero for keys that last as long as their sessions, as what programs hold and store must.
	KeyLife time.Duration
	// BrokerCA is PEM.
	BrokerURL, BrokerCA string
	// Timeout is how long work waits for its sandbox's identity.
	Timeout time.Duration
	// KeysOnly is for sandboxes that are not pods, and cannot be attested.
	KeysOnly bool
}

// Attests reports whether a profile's sandboxes get an identity, rather than a key.
func (s *Egress) Attests(profile catalog.Profile) bool { return profile.Identity && !s.KeysOnly }

// Check says what a profile needs that the worker has not been given.
func (s *Egress) Check(profile catalog.Profile) error {
	switch {
	case s.Attests(profile) && s.BrokerURL == "":
		return errors.New("the profile has identity, and the worker has no --broker-url")
	case profile.Egress == nil:
	case s.ProxyURL.Host == "":
		return errors.New("the profile has egress, and the worker has no --proxy-url")
	case !s.Attests(profile) && len(s.Keys) == 0:
		return errors.New("the profile has egress without identity, and the worker has no --key-secret-file")
	}
	return nil
}

// Env returns the variables that lead a session's programs to the proxy.
func (s *Egress) Env(profile catalog.Profile, address events.Address, openedAt, now time.Time) map[string]string {
	if profile.Egress == nil || s.Check(profile) != nil {
		return nil
	}
	// Node reads the other variables only if it is told to.
	env, proxy, key := map[string]string{"NODE_USE_ENV_PROXY": "1"}, s.ProxyURL, ""
	if !s.Attests(profile) {
		key = s.Keys.Issue(address, openedAt, now, s.KeyLife)
		env[keyVariable], proxy.User = key, url.UserPassword(identity.KeyUser, key)
	}
	// The sink and the proxy itself are called directly.
	direct := "localhost,127.0.0.1,::1," + proxy.Hostname()
	for name, value := range map[string]string{"HTTP_PROXY": proxy.String(), "HTTPS_PROXY": proxy.String(), "ALL_PROXY": proxy.String(), "NO_PROXY": direct} {
		env[name], env[strings.ToLower(name)] = value, value
	}
	for name, route := range profile.Egress.Routes {
		if route.Placeholder != "" {
			env[route.Placeholder] = placeholder
		}
		base := s.ProxyURL.String()
		switch {
		case key == "":
		case route.Placeholder != "" && route.Username == "":
			// An API's client reads its URL afresh at each start, and may know nothing of proxies.
			base += identity.KeyPath + key
		default:
			// git, npm and their like store their URLs. pip takes plain HTTP only from a host that it trusts.
			base, env["PIP_TRUSTED_HOST"] = "http://"+identity.RouteHost, identity.RouteHost
		}
		env[route.Variable] = base + identity.RoutePath + name
	}
	return env
}

// Secrets returns the session's keys that may still be good, as they are in the variables and as
// a verbose client shows them. A running process may have an earlier key than Env gives.
func (s *Egress) Secrets(profile catalog.Profile, address events.Address, openedAt, now time.Time) (secrets []string) {
	if profile.Egress == nil || s.Attests(profile) {
		return nil
	}
	for i := range s.Keys {
		for _, at := range []time.Time{now, now.Add(-s.KeyLife / 2)} {
			key := s.Keys[i:].Issue(address, openedAt, at, s.KeyLife)
			secrets = append(secrets, key, base64.StdEncoding.EncodeToString([]byte(identity.KeyUser+":"+key)))
		}
	}
	slices.Sort(secrets)
	return slices.Compact(secrets)
}

// IsAddress reports whether the value of one of those variables is at the proxy, with no key.
func (s *Egress) IsAddress(value string) bool {
	proxy := s.ProxyURL.String()
	return value == proxy || strings.HasPrefix(value, proxy+identity.RoutePath)
}
