package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/lullwake/lullwake/test/harness/cluster"
)

// Each worker and each NATS node is a host: it has a network of its own, joined to the node's by a
// router. All else runs in the node's network. Nothing of this outlives the run's process.

const (
	// The node has two addresses on its link to the router, so that Temporal can be cut off alone.
	routerAddress   = "10.245.0.1"
	storeAddress    = "10.245.0.2"
	temporalAddress = "10.245.0.3"

	allAddresses = "10.245.0.0/16"
	anywhere     = "0.0.0.0/0"
)

type network struct {
	router cluster.Network
	hosts  int
	// held are what keeps the networks and the relays in being.
	held []io.Closer
}

type host struct {
	cluster.Network
	address string
}

// join is called from the node's network.
func (n *network) join(ctx context.Context) (err error) {
	if n.router, err = n.add(); err != nil {
		return err
	}
	err = cluster.Network("").IP(ctx,
		"link add chaos type veth peer name node netns "+string(n.router),
		"address add "+storeAddress+"/24 dev chaos", "address add "+temporalAddress+"/24 dev chaos",
		"link set chaos up", "route add "+allAddresses+" via "+routerAddress)
	if err != nil {
		return err
	}
	return errors.Join(
		n.router.IP(ctx, "address add "+routerAddress+"/24 dev node", "link set node up", "route add default via "+storeAddress),
		n.router.Inside(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0) }))
}

func (n *network) add() (cluster.Network, error) {
	added, holder, err := cluster.NewNetwork()
	if err == nil {
		n.held = append(n.held, holder)
	}
	return added, err
}

func (n *network) addHost(ctx context.Context) (h host, err error) {
	n.hosts++
	link, gateway := fmt.Sprint("host", n.hosts), fmt.Sprintf("10.245.%d.1", n.hosts)
	h.address = fmt.Sprintf("10.245.%d.2", n.hosts)
	if h.Network, err = n.add(); err != nil {
		return h, err
	}
	return h, errors.Join(
		n.router.IP(ctx, "link add "+link+" type veth peer name router netns "+string(h.Network),
			"address add "+gateway+"/24 dev "+link, "link set "+link+" up"),
		h.IP(ctx, "link set lo up", "address add "+h.address+"/24 dev router", "link set router up", "route add default via "+gateway))
}

// publish lets hosts reach a server on the node's loopback, and returns the address for that.
func (n *network) publish(ip, loopback string) (string, error) {
	listener, err := net.Listen("tcp", ip+":0")
	if err != nil {
		return "", err
	}
	n.held = append(n.held, listener)
	go func() { _ = cluster.Network("").Relay(listener, loopback) }() // It ends with the listener.
	return listener.Addr().String(), nil
}

// partition has the router drop all packets between one address and some others, for as long as
// during takes. Neither side is told.
func (n *network) partition(ctx context.Context, one string, others []string, during func()) error {
	rules := func(verb string) (lines []string) {
		for _, other := range others {
			lines = append(lines, fmt.Sprintf("rule %s from %s to %s blackhole", verb, one, other), fmt.Sprintf("rule %s from %s to %s blackhole", verb, other, one))
		}
		return lines
	}
	if err := n.router.IP(ctx, rules("add")...); err != nil {
		return err
	}
	during()
	return n.router.IP(ctx, rules("delete")...)
}

func (n *network) close() (err error) {
	for _, held := range n.held {
		err = errors.Join(err, held.Close())
	}
	return err
}
