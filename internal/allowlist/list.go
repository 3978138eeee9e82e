package allowlist

import (
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
)

// List allows what any of its entries does.
type List []Entry

// Entry allows one host, the names under a domain, or every name, on some ports.
type Entry struct {
	// host is whole, or with wildcard the end of a name: ".example.com", or nothing.
	host     string
	wildcard bool
	// Without ports, the entry is for 80 and 443.
	firstPort, lastPort uint16
}

// ParseEntry reads HOST, *.DOMAIN or *, then optionally :PORT, :FIRST-LAST or :*.
func ParseEntry(text string) (e Entry, err error) {
	if strings.ContainsAny(text, "/@") {
		// Not quoted: a URL may have a password.
		return e, errors.New("want a host such as example.com or example.com:8443, not a URL or a range of addresses")
	}
	host, ports, err := net.SplitHostPort(text)
	if err != nil {
		host, _, err = net.SplitHostPort(text + ":")
	} else if e.firstPort, e.lastPort, err = parsePorts(ports); err != nil {
		return e, err
	}
	if err != nil {
		return e, fmt.Errorf("%q is not a host and a port; an IPv6 address needs brackets", text)
	}
	if host == "*" {
		e.wildcard = true
		return e, nil
	}
	host, e.wildcard = strings.CutPrefix(host, "*.")
	if e.host, err = ParseHost(host); err != nil || e.wildcard && isAddress(e.host) {
		return e, fmt.Errorf("%q is not a name, an IP address, *.DOMAIN or *", text)
	}
	if e.wildcard {
		e.host = "." + e.host
	}
	return e, nil
}

func parsePorts(text string) (first, last uint16, err error) {
	if text == "*" {
		return 1, math.MaxUint16, nil
	}
	from, to, isRange := strings.Cut(text, "-")
	if first, err = parsePort(from); err != nil || !isRange {
		return first, first, err
	}
	if last, err = parsePort(to); err == nil && last < first {
		err = fmt.Errorf("the ports %s are the wrong way round", text)
	}
	return first, last, err
}

// Allows reports whether the target is listed. No wildcard stands for an IP address.
func (l List) Allows(t Target) bool {
	return slices.ContainsFunc(l, func(e Entry) bool { return e.hasPort(t.Port) && e.hasHost(t.Host) })
}

func (e Entry) hasHost(host string) bool {
	if e.wildcard {
		return strings.HasSuffix(host, e.host) && !isAddress(host)
	}
	return host == e.host
}

func (e Entry) hasPort(port uint16) bool {
	if e.firstPort == 0 {
		return port == 80 || port == 443
	}
	return e.firstPort <= port && port <= e.lastPort
}
