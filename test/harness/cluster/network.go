package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// How a program in the node's network is reached from pods, and reaches the API server.
const (
	NodeIP    = nodeIP
	APIServer = "https://" + apiAddress
)

// How a program elsewhere reaches the pods and the API server, if it has a route to the node.
const (
	PodAddresses     = podCIDR
	APIServerForPods = "https://" + nodeIP + ":6443"
)

// Network is the path of a network namespace. The empty one is this process's own.
type Network string

// DialContext connects from the network to an IP address and port.
func (n Network) DialContext(ctx context.Context, protocol, address string) (conn net.Conn, err error) {
	err = n.Inside(func() (err error) {
		conn, err = (&net.Dialer{}).DialContext(ctx, protocol, address)
		return err
	})
	return conn, err
}

// IP runs commands of iproute2's ip in the network.
func (n Network) IP(ctx context.Context, commands ...string) error {
	tools, err := userToolbox()
	if err != nil {
		return err
	}
	ip := command(ctx, tools.env(), tools.path(systemBundle, "bin/ip"), "-batch", "-")
	ip.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	return n.Inside(func() error { return run(ip) })
}

// Relay joins each connection to one from the network to address, until either end closes.
func (n Network) Relay(listener net.Listener, address string) error {
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer client.Close()
			server, err := n.DialContext(context.Background(), "tcp", address)
			if err != nil {
				return // the client sees the connection close
			}
			defer server.Close()
			go func() {
				_, _ = io.Copy(server, client)
				_ = server.(*net.TCPConn).CloseWrite()
			}()
			_, _ = io.Copy(client, server)
		}()
	}
}

// Node is the running node, seen from the host.
type Node struct{ proc string }

// FindNode returns the node, or says why the API server at this URL is not that of the test cluster.
func FindNode(server string) (Node, error) {
	if os.Geteuid() != 0 {
		return Node{}, errors.New("only root can enter the test cluster's network")
	}
	pid, err := lockHolder(nodeLockFile)
	if err != nil {
		return Node{}, err
	}
	if pid == 0 {
		return Node{}, errNodeStopped
	}
	api, err := connect(Kubeconfig())
	if err != nil {
		return Node{}, err
	}
	if api.rest.Host != server {
		return Node{}, fmt.Errorf("the test cluster is at %s, not %s", api.rest.Host, server)
	}
	return Node{proc: fmt.Sprintf("/proc/%d", pid)}, nil
}

// Network returns the node's own network, where a server sees the true addresses of pods.
func (n Node) Network() Network { return Network(n.proc + "/ns/net") }

// Path returns where the host finds a file of the node's.
func (n Node) Path(file string) string { return filepath.Join(n.proc, "root", file) }

// PodNetwork returns the network of the pod with this UID. Its NetworkPolicy applies there.
func (n Node) PodNetwork(uid string) (Network, error) {
	results, _ := filepath.Glob(libDir + "/cni/results/" + bridge + "-*") // the pattern is well formed
	for _, path := range results {
		text, err := os.ReadFile(path)
		if err != nil || !strings.Contains(string(text), uid) {
			continue // Other pods come and go meanwhile.
		}
		var cached struct {
			Result struct{ Interfaces []struct{ Sandbox string } }
		}
		if err := json.Unmarshal(text, &cached); err != nil {
			return "", fmt.Errorf("reading %s: %w", path, err)
		}
		for _, link := range cached.Result.Interfaces {
			if link.Sandbox != "" {
				// Not by /var/run, a link that would lead back to the host.
				return Network(n.proc + "/root/run/netns/" + filepath.Base(link.Sandbox)), nil
			}
		}
	}
	return "", fmt.Errorf("the pod %s has no network", uid)
}

// PodVolume returns the folder of a pod's volume. Its kind is as in "empty-dir" or "projected".
func (n Node) PodVolume(uid, kind, name string) string {
	return filepath.Join(n.proc, "root/var/lib/kubelet/pods", uid, "volumes", "kubernetes.io~"+kind, name)
}

// OfferAddress waits until no pod has ip, and makes it the next to be given out, to whichever pod
// starts first. Left alone, the host-local plug-in goes through every other address before.
func (n Node) OfferAddress(ctx context.Context, ip netip.Addr) error {
	leases := libDir + "/cni/networks/" + bridge + "/"
	return await(ctx, "the address "+ip.String(), func() error {
		lock, err := os.Open(leases + "lock")
		if err != nil {
			return err
		}
		defer lock.Close()
		if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
			return err
		}
		if _, err := os.Stat(leases + ip.String()); err == nil {
			return errors.New("a pod has it")
		}
		return os.WriteFile(leases+"last_reserved_ip.0", []byte(ip.Prev().String()), 0o600)
	})
}
