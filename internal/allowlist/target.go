// Package allowlist says which hosts, ports and addresses a sandbox may reach. It does no I/O.
package allowlist

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const maxHostSize = 253

var (
	// Not strict, since names in use have underscores, and dashes in odd places.
	toASCII     = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	namePattern = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$`)
	// Some resolvers take a name such as 127.1 or 0x7f000001 for an address.
	numericEnd = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

// Target is a host, as [ParseHost] gives it, and a port.
type Target struct {
	Host string
	Port uint16
}

func (t Target) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

// ParseTarget reads a host and a port.
func ParseTarget(host, port string) (t Target, err error) {
	if t.Host, err = ParseHost(host); err != nil {
		return Target{}, err
	}
	if t.Port, err = parsePort(port); err != nil {
		return Target{}, err
	}
	return t, nil
}

// ParseHost returns the one spelling of an IP address or a name: ASCII, in lower case, with no final dot.
func ParseHost(text string) (string, error) {
	if ip, err := netip.ParseAddr(text); err == nil && ip.Zone() == "" {
		return ip.Unmap().String(), nil
	}
	// Encoding a long label takes quadratic time.
	if len(text) <= 4*maxHostSize && utf8.ValidString(text) {
		name, err := toASCII.ToASCII(text)
		name = strings.TrimSuffix(name, ".")
		if err == nil && len(name) <= maxHostSize && namePattern.MatchString(name) && !numericEnd.MatchString(name) {
			return name, nil
		}
	}
	return "", fmt.Errorf("%.80q is neither a host's name nor an IP address", text)
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%.20q is not a port from 1 to 65535", text)
	}
	return uint16(port), nil
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}
