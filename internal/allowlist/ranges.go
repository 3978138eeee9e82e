package allowlist

import (
	"fmt"
	"net/netip"
	"slices"
)

// Ranges are the addresses, beyond the public ones, that an allowed name may resolve to.
type Ranges []netip.Prefix

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
	globalV6  = netip.MustParsePrefix("2000::/3")
)

// guarded follows IANA's registries of special-purpose addresses. The first match names the kind.
var guarded = []struct {
	kind   string
	ranges Ranges
}{
	{"unspecified", mustRanges("0.0.0.0/8", "::/128")},
	{"loopback", mustRanges("127.0.0.0/8", "::1/128")},
	{"link-local", mustRanges("169.254.0.0/16", "fe80::/10")},
	// The last is Azure's, for its hosts' services.
	{"private", mustRanges("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fec0::/10", "168.63.129.16/32")},
	{"carrier-grade NAT", mustRanges("100.64.0.0/10")},
	{"multicast", mustRanges("224.0.0.0/4", "ff00::/8")},
	{"translated", append(mustRanges("64:ff9b:1::/48", "2001::/32", "192.88.99.0/24"), nat64, sixToFour)},
	{"reserved", mustRanges("192.0.0.0/24", "192.0.2.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
		"2001::/23", "2001:db8::/32", "3fff::/20")},
}

func mustRanges(texts ...string) (ranges Ranges) {
	for _, text := range texts {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
}

// ParseRange reads a range in CIDR notation, or one address.
func ParseRange(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if ip, single := netip.ParseAddr(text); single == nil && ip.Zone() == "" {
		prefix, err = ip.Prefix(ip.BitLen())
	}
	switch {
	case err != nil:
		return prefix, fmt.Errorf("%q is not an IP address, or a range such as 10.1.0.0/16", text)
	case prefix.Addr().Is4In6():
		return prefix, fmt.Errorf("%q is IPv4, so write it as IPv4", text)
	case prefix != prefix.Masked():
		return prefix, fmt.Errorf("%q is not the start of its range, which is %s", text, prefix.Masked())
	}
	return prefix, nil
}

// Guard returns the kind of an address that is neither public nor listed, such as "loopback".
// It returns nothing for one that may be dialled.
func (r Ranges) Guard(ip netip.Addr) (kind string) {
	// No prefix contains a mapped or a zoned address.
	ip = ip.Unmap().WithZone("")
	if !r.contain(ip) {
		return kindOf(ip)
	}
	// Listing a translator's range must not open all that lies behind it.
	switch bytes := ip.As16(); {
	case nat64.Contains(ip):
		return r.Guard(netip.AddrFrom4([4]byte(bytes[12:])))
	case sixToFour.Contains(ip):
		return r.Guard(netip.AddrFrom4([4]byte(bytes[2:])))
	}
	return ""
}

func kindOf(ip netip.Addr) string {
	for _, g := range guarded {
		if g.ranges.contain(ip) {
			return g.kind
		}
	}
	if !ip.Is4() && !globalV6.Contains(ip) {
		return "reserved"
	}
	return ""
}

func (r Ranges) contain(ip netip.Addr) bool {
	return slices.ContainsFunc(r, func(p netip.Prefix) bool { return p.Contains(ip) })
}
