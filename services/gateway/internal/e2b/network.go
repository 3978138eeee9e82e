package e2b

import (
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// A sandbox's network is its profile's. So a rule is accepted only where the profile keeps it already.

type egress struct {
	AllowOut    []string       `json:"allowOut"`
	DenyOut     []string       `json:"denyOut"`
	Rules       map[string]any `json:"rules"`
	EgressProxy map[string]any `json:"egressProxy"`
	DNSServers  []string       `json:"dnsServers"`
}

type network struct {
	egress
	AllowPublicTraffic *bool  `json:"allowPublicTraffic"`
	MaskRequestHost    string `json:"maskRequestHost"`
	HTTPSPorts         []int  `json:"httpsPorts"`
}

func (p Plane) offline(profile catalog.Profile) bool { return profile.Offline && !p.Local }

func (p Plane) checkEgress(e egress, internet *bool, profile catalog.Profile) error {
	const keepOff = "%s cannot be enforced, since the profile %q does not keep its sandboxes off the network: use a template whose profile has offline: true, on Kubernetes"
	switch {
	case len(e.AllowOut) > 0:
		return unsupported("network.allowOut is not supported: use a template whose profile lists those hosts under egress.allow")
	case len(e.Rules) > 0:
		return unsupported("network.rules are not supported: a credential route in the profile's egress adds a header to requests")
	case e.EgressProxy != nil:
		return unsupported("network.egressProxy is not supported: a profile's egress sends traffic through Lullwake's own proxy")
	case p.offline(profile):
	case e.DNSServers != nil:
		return unsupported("network.dnsServers is not supported: the NetworkPolicy of the profile's SandboxTemplate decides which can be reached")
	case len(e.DenyOut) > 0:
		return unsupported(keepOff, "network.denyOut", profile.Name)
	case internet != nil && !*internet:
		return unsupported(keepOff, "allow_internet_access: false", profile.Name)
	}
	return nil
}

// applyNetwork adds to a new session's annotations how its ports are to be reached.
func (p Plane) applyNetwork(request newSandbox, profile catalog.Profile, annotations map[string]string) error {
	n := request.Network
	switch public := n.AllowPublicTraffic; {
	case len(n.HTTPSPorts) > 0:
		return unsupported("network.httpsPorts is not supported: serve plain HTTP in the sandbox, and the gateway adds TLS")
	case !httpguts.ValidHostHeader(maskedHost(n.MaskRequestHost, 1)):
		return problem.BadRequest("network.maskRequestHost must be a host such as localhost:${PORT}, not %.80q", n.MaskRequestHost)
	case public != nil && *public && !profile.PublicPorts:
		return unsupported("network.allowPublicTraffic needs publicPorts: true in the profile %q; or send the trafficAccessToken, or make a link with POST /v1/sessions/ID/links", profile.Name)
	case profile.PublicPorts && (public == nil || *public):
		annotations[publicNote] = "true"
	}
	if n.MaskRequestHost != "" {
		annotations[hostNote] = n.MaskRequestHost
	}
	return p.checkEgress(n.egress, request.Internet, profile)
}

func (c *Call) updateNetwork() error {
	var request struct {
		egress
		Internet *bool `json:"allow_internet_access"`
	}
	if err := c.read(&request); err != nil {
		return err
	}
	_, status, err := c.sandbox()
	if err != nil {
		return err
	}
	profile := c.profileOf(status)
	if err := c.checkEgress(request.egress, request.Internet, profile); err != nil {
		return err
	}
	// What an update leaves out is to be lifted.
	restricts := len(request.DenyOut) > 0 || request.Internet != nil && !*request.Internet
	if !restricts && (c.offline(profile) || profile.Egress != nil) {
		return unsupported("the network cannot be opened, since the profile %q limits it: start a sandbox of another template", profile.Name)
	}
	return c.done()
}

// profileOf returns one that allows nothing if the session's has been removed.
func (p Plane) profileOf(status events.Status) catalog.Profile {
	profile, _ := p.Catalog.Resolve(status.Tenant, status.Profile)
	return profile
}

// Public reports whether anyone may reach a session's ports. That takes the leave of its profile as it is now.
func (p Plane) Public(status events.Status) bool {
	return status.Annotations[publicNote] == "true" && p.profileOf(status).PublicPorts
}

// HostFor returns the Host that a session's server at a port is to see, or "" for the request's own.
func HostFor(status events.Status, port int) string {
	if host := maskedHost(status.Annotations[hostNote], port); httpguts.ValidHostHeader(host) {
		return host
	}
	return ""
}

func maskedHost(mask string, port int) string {
	return strings.ReplaceAll(mask, "${PORT}", strconv.Itoa(port))
}
