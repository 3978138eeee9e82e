package gateway

import (
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/lullwake/lullwake/pkg/events"
)

var labelPattern = regexp.MustCompile(`^[1-9][0-9]{0,4}-[a-z2-7]{32}$`)

// defaultPorts are those that browsers leave out of Origin.
var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// PortsOrigin is a family of origins such as https://*.sandboxes.example.com, with one for each
// tenant, session and port. It is the value of a flag.
type PortsOrigin struct {
	scheme string
	// domain has no port, and host has the one that browsers use.
	domain, host string
}

// Set reads the family from its pattern.
func (o *PortsOrigin) Set(pattern string) error {
	scheme, host, wild := strings.Cut(strings.TrimSuffix(strings.ToLower(pattern), "/"), "://*.")
	u, err := url.Parse(scheme + "://" + host)
	if !wild || err != nil || u.Host != host || u.Hostname() == "" || strings.Contains(host, "*") || scheme != "https" && scheme != "http" {
		return errors.New("must be like https://*.sandboxes.example.com")
	}
	// Elsewhere browsers do not say which site a request comes from.
	if scheme == "http" && !strings.HasSuffix("."+u.Hostname(), ".localhost") {
		return errors.New("must be https, unless it is under localhost")
	}
	host = strings.TrimSuffix(host, defaultPorts[scheme])
	*o = PortsOrigin{scheme: scheme, domain: hostName(host), host: host}
	return nil
}

// Type names the kind of value in a usage message.
func (o *PortsOrigin) Type() string { return "origin" }

func (o *PortsOrigin) String() string {
	if o.scheme == "" {
		return ""
	}
	return o.of("*")
}

func (o *PortsOrigin) of(label string) string { return o.scheme + "://" + label + "." + o.host }

// label returns the first label of a host that is one of the family.
func (o *PortsOrigin) label(host string) (string, bool) {
	label, domain, _ := strings.Cut(host, ".")
	return label, o.scheme != "" && domain == o.domain && labelPattern.MatchString(label)
}

// sameSession reports whether a URL is at one of the ports of the session that has label.
func (o *PortsOrigin) sameSession(label, address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	other, ok := o.label(hostName(u.Host))
	_, session, _ := strings.Cut(label, "-")
	return ok && strings.HasSuffix(other, "-"+session) && u.Scheme+"://"+u.Host == o.of(other)
}

// labelOf hashes the names, because a label has no case and at most 63 characters.
func labelOf(session events.Address, port int) string {
	sum := sha256.Sum256([]byte(session.String()))
	return fmt.Sprintf("%d-%s", port, strings.ToLower(base32.StdEncoding.EncodeToString(sum[:20])))
}
