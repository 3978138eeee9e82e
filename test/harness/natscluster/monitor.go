package natscluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"
)

// The nodes are asked over their monitoring ports, which need no account.

const (
	pollInterval = 100 * time.Millisecond
	// NATS's default pool of three, and one for the system account.
	routesPerPeer = 4
)

// Leader waits until a node leads the stream, and returns it. A bucket's stream is KV_<bucket>.
// The empty name stands for the cluster's own metadata.
func (c *Cluster) Leader(ctx context.Context, stream string) (*Node, error) {
	for {
		var problems []error
		for _, n := range c.Nodes {
			leader, err := n.leaderOf(ctx, stream)
			if leader == n.Name { // What it says of others may be stale.
				return n, nil
			}
			problems = append(problems, err)
		}
		if err := pause(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("no node leads %q: %w", stream, err), errors.Join(problems...))
		}
	}
}

func (n *Node) leaderOf(ctx context.Context, stream string) (string, error) {
	type group struct{ Leader string }
	var report struct {
		Meta     group `json:"meta_cluster"`
		Accounts []struct {
			Streams []struct {
				Name    string
				Cluster group
			} `json:"stream_detail"`
		} `json:"account_details"`
	}
	if err := n.get(ctx, "/jsz?streams=true", &report); err != nil {
		return "", err
	}
	if stream == "" {
		return report.Meta.Leader, nil
	}
	for _, account := range report.Accounts {
		for _, s := range account.Streams {
			if s.Name == stream {
				return s.Cluster.Leader, nil
			}
		}
	}
	return "", errors.New(n.Name + " does not have it")
}

// Sound says why not, unless every node is up, has caught up and reaches the others.
func (c *Cluster) Sound(ctx context.Context) (err error) {
	for _, n := range c.Nodes {
		err = errors.Join(err, n.healthy(ctx), n.meshed(ctx))
	}
	return err
}

// Serves reports whether the node is seen to have a client at an IP address.
func (n *Node) Serves(ctx context.Context, ip string) bool {
	type client struct{ IP string }
	var report struct{ Connections []client }
	return n.get(ctx, "/connz", &report) == nil && slices.Contains(report.Connections, client{ip})
}

func (n *Node) healthy(ctx context.Context) error {
	return n.get(ctx, "/healthz", new(any))
}

// meshed fails while a route is missing. A node is healthy once the system account's routes are up,
// which can be a second before those that carry clients' messages.
func (n *Node) meshed(ctx context.Context) error {
	const want = (size - 1) * routesPerPeer
	var report struct {
		Routes int `json:"num_routes"`
	}
	if err := n.get(ctx, "/routez", &report); err != nil {
		return err
	}
	if report.Routes < want {
		return fmt.Errorf("it has %d of %d routes", report.Routes, want)
	}
	return nil
}

func (n *Node) await(ctx context.Context, condition func(context.Context) error) error {
	var last error
	for {
		if err := n.check(); err != nil {
			return err
		}
		err := condition(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if err := pause(ctx); err != nil {
			return fmt.Errorf("wait for %s: %w: %w", n.Name, err, last)
		}
	}
}

func (n *Node) get(ctx context.Context, path string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.monitor+path, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s says %s", n.Name, body)
	}
	return json.Unmarshal(body, answer)
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pollInterval):
		return nil
	}
}
