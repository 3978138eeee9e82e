package dev

import (
	"context"
	"fmt"
	"net"
	"net/url"

	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/service/provider"
	"github.com/lullwake/lullwake/services/broker"
	"github.com/lullwake/lullwake/services/worker"
)

// listenForEgress keeps to the folder's last port if it can: a command that outlives dev has that
// port in its environment.
func (d *dev) listenForEgress() (release func(), err error) {
	address, unreserve := d.ProxyListen, func() error { return nil }
	if address == "" {
		block, err := ports.Reserve(d.folder.ProxyPorts)
		if err != nil {
			return nil, err
		}
		d.folder.ProxyPorts, address, unreserve = block.Base(), ports.Address(block.Port(0)), block.Close
	}
	if d.proxy, err = net.Listen("tcp", address); err != nil {
		_ = unreserve()
		return nil, fmt.Errorf("start the egress proxy: %w; choose another --proxy-listen", err)
	}
	return func() { _, _ = d.proxy.Close(), unreserve() }, nil
}

// egress has no proxy for pods unless it was told how they reach this machine.
func (d *dev) egress() worker.Egress {
	e := worker.DefaultEgress()
	e.ProxyURL, e.Keys, e.KeysOnly = d.ProxyURL, identity.Keys{d.folder.KeySecret}, d.Provider == provider.Local
	if e.KeysOnly && e.ProxyURL.Host == "" {
		address := d.proxy.Addr().(*net.TCPAddr)
		e.ProxyURL = url.URL{Scheme: "http", Host: address.String()}
		if address.IP.IsUnspecified() {
			e.ProxyURL.Host = ports.Address(address.Port)
		}
	}
	return e
}

func (d *dev) runBroker(ctx context.Context, ready func()) error {
	return broker.Run(ctx, broker.Config{
		NATS: d.nats, Catalog: d.catalog, Proxy: d.proxy, Resolver: net.DefaultResolver, Keys: d.egress().Keys,
		Cache: broker.DefaultCache, OnCluster: d.Provider == provider.Kubernetes, Ready: ready,
	})
}
