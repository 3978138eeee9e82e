package proxy

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/allowlist"
)

const (
	dialTimeout = 30 * time.Second
	// nextAddressAfter keeps a name's dead address from using up the time for its others.
	nextAddressAfter = 4 * time.Second
)

// dial connects to the target, which has been allowed, at an address that the profile may reach.
func (x *exchange) dial() (net.Conn, *refusal) {
	ctx, cancel := context.WithTimeout(x.ctx, dialTimeout)
	defer cancel()
	addresses, refused := resolve(ctx, x.proxy.options.Resolver, x.target, x.egress.PrivateRanges)
	for i, ip := range addresses {
		var dialer net.Dialer
		if i < len(addresses)-1 {
			dialer.Timeout = nextAddressAfter
		}
		conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(ip, x.target.Port).String())
		if err == nil {
			return conn, nil
		}
		refused = deny(reasonUpstream, "the proxy could not connect to %s", x.target).because(err)
	}
	return nil, refused
}

// resolve returns those of the target's addresses that may be dialled, or why there are none.
func resolve(ctx context.Context, resolver Resolver, target allowlist.Target, private allowlist.Ranges) (passed []netip.Addr, refused *refusal) {
	name := target.Host
	if ip, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{ip}, nil
	}
	if strings.Contains(name, ".") {
		// With a search domain after it, the name would not be the one that was allowed.
		name += "."
	}
	found, err := resolver.LookupNetIP(ctx, "ip", name)
	if err != nil || len(found) == 0 {
		return nil, deny(reasonUpstream, "the proxy found no address for %s", target.Host).because(err)
	}
	for _, ip := range found {
		if refused = guard(target, ip, private); refused == nil {
			passed = append(passed, ip.Unmap())
		}
	}
	if passed == nil {
		return nil, refused
	}
	return passed, nil
}

// guard passes a target that is itself an address, since the profile has listed that.
func guard(target allowlist.Target, ip netip.Addr, private allowlist.Ranges) *refusal {
	kind := private.Guard(ip)
	if kind == "" || target.Host == ip.String() {
		return nil
	}
	// The sandbox is not told the address: it could map the network so.
	return deny(reasonAddress, "%s has an address that is not public (%s), and not in the profile's privateRanges", target.Host, kind).
		because(fmt.Errorf("the address is %s", ip))
}
