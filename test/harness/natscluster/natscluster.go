// Package natscluster runs a three-node JetStream cluster as processes, by default on loopback.
//
//	cluster, err := natscluster.Start(ctx, natscluster.Config{Binary: harness.Binary(t, "nats-server"), Dir: t.TempDir()})
//	defer cluster.Close()
//	leader, err := cluster.Leader(ctx, "LULLWAKE_IN")
//	leader.Kill()
//	err = leader.Start(ctx)
package natscluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/internal/dev/ports"
)

const size = 3

// Config describes a cluster.
type Config struct {
	// Binary is the path of nats-server.
	Binary string
	// Dir takes each node's configuration, data and log.
	Dir string
	// Extra is added to each node's configuration: accounts or TLS, for example.
	Extra string
	// Env is added to each node's environment.
	Env []string
	// Hosts may take the nodes off loopback.
	Hosts [size]Host
}

// Host is where a node runs.
type Host struct {
	IP string
	// Inside starts a program there, if that is another network.
	Inside func(start func() error) error
	// Extra is added to this node's configuration alone.
	Extra string
}

// Cluster is three nodes. Its methods and theirs may be called concurrently.
type Cluster struct {
	Nodes [size]*Node

	ports *ports.Block
}

// Node is one server. It keeps its ports, data and log when it is started again.
type Node struct {
	Name string
	Host
	// Address is the host:port for clients.
	Address string
	LogPath string

	binary, configPath, monitor string
	env                         []string

	mu      sync.Mutex
	running *child.Process
}

const nodeConfig = `server_name: %q
listen: %q
http: %q
jetstream { store_dir: %q }
cluster { name: test, listen: %q, routes: [%s] }
%s
`

// Start returns once the nodes are healthy and all reach each other. For a moment after that the
// leader may refuse to place a stream, which no monitoring port shows: try again.
func Start(ctx context.Context, config Config) (_ *Cluster, err error) {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	c := &Cluster{}
	if c.ports, err = ports.Reserve(0); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	const client, route, monitor = 0, 1, 2
	address := func(node, kind int) string {
		return net.JoinHostPort(cmp.Or(config.Hosts[node].IP, "127.0.0.1"), strconv.Itoa(c.ports.Port(3*node+kind)))
	}
	var routes []string
	for i := range c.Nodes {
		routes = append(routes, fmt.Sprintf("%q", "nats://"+address(i, route)))
	}
	for i := range c.Nodes {
		name := fmt.Sprintf("nats-%d", i+1)
		base := filepath.Join(config.Dir, name)
		n := &Node{
			Name: name, Host: config.Hosts[i], Address: address(i, client), LogPath: base + ".log",
			binary: config.Binary, env: config.Env, configPath: base + ".conf", monitor: address(i, monitor),
		}
		c.Nodes[i] = n
		text := fmt.Sprintf(nodeConfig, name, n.Address, n.monitor, base, address(i, route), strings.Join(routes, ", "), config.Extra+"\n"+n.Extra)
		if err := os.WriteFile(n.configPath, []byte(text), 0o600); err != nil {
			return nil, err
		}
		if err := n.launch(); err != nil {
			return nil, err
		}
	}
	for _, n := range c.Nodes {
		if err := n.await(ctx, n.meshed); err != nil {
			return nil, err
		}
		if err := n.await(ctx, n.healthy); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// URL lists every node, as NATS clients take it.
func (c *Cluster) URL() string {
	var urls []string
	for _, n := range c.Nodes {
		urls = append(urls, "nats://"+n.Address)
	}
	return strings.Join(urls, ",")
}

// Close kills the nodes and frees their ports.
func (c *Cluster) Close() {
	for _, n := range c.Nodes {
		if n != nil {
			n.Kill()
		}
	}
	_ = c.ports.Close() // It is only a listener.
}

// Kill ends the node with SIGKILL, if it is running.
func (n *Node) Kill() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.running != nil {
		n.running.Kill()
		n.running = nil
	}
}

// Start starts a killed node, and waits until it has caught up with the others.
func (n *Node) Start(ctx context.Context) error {
	if err := n.launch(); err != nil {
		return err
	}
	return n.await(ctx, n.healthy)
}

func (n *Node) launch() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.running != nil {
		return errors.New(n.Name + " is already running")
	}
	log, err := os.OpenFile(n.LogPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(n.binary, "--config", n.configPath)
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append(cmd.Environ(), n.env...)
	start := func() (err error) {
		n.running, err = child.Start(cmd)
		return err
	}
	if n.Inside != nil {
		return n.Inside(start)
	}
	return start()
}

// check fails unless the node's process is alive.
func (n *Node) check() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.running == nil {
		return errors.New(n.Name + " was killed")
	}
	select {
	case <-n.running.Done():
		return errors.Join(fmt.Errorf("%s ended by itself; see %s", n.Name, n.LogPath), n.running.Wait())
	default:
		return nil
	}
}
