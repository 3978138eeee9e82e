package chaos

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lullwake/lullwake/test/harness/cluster"
	"github.com/lullwake/lullwake/test/harness/natscluster"
)

// cutWorker cuts the worker that serves the victim off from some addresses.
func cutWorker(from func(*run) []string) func(context.Context, *run, *fault) error {
	return func(ctx context.Context, r *run, f *fault) error {
		worker, err := r.victimsWorker(ctx, f)
		if err != nil {
			return err
		}
		f.target = worker.name
		return r.network.partition(ctx, worker.host.address, from(r), func() { r.hold(ctx, f) })
	}
}

func natsAddresses(r *run) (addresses []string) {
	for _, node := range r.nats.Nodes {
		addresses = append(addresses, node.IP)
	}
	return addresses
}

func temporalAddresses(*run) []string { return []string{temporalAddress} }

// clusterAddresses are those of the pods and of the API server.
func clusterAddresses(*run) []string { return []string{cluster.PodAddresses} }

// cutPod leaves pods/exec as the only way to a runner that is reached directly.
func cutPod(ctx context.Context, r *run, f *fault) error {
	sockets := r.directSockets(f.pod)
	sockets.close()
	if len(sockets) == 0 {
		return errMissed
	}
	pod, err := r.namespace.pod(ctx, f.pod)
	if err != nil {
		return errors.Join(errMissed, err)
	}
	return r.network.partition(ctx, pod.Status.PodIP, []string{allAddresses}, func() { r.hold(ctx, f) })
}

// cutNATSNode makes a minority of the node that a worker uses. Its clients may still reach it.
func cutNATSNode(keepsClients bool) func(context.Context, *run, *fault) error {
	return func(ctx context.Context, r *run, f *fault) error {
		node, err := r.workersNATSNode(ctx, f)
		if err != nil {
			return err
		}
		// The checker stays with the majority, so that the time is the product's.
		if conn := r.js.Conn(); !conn.IsConnected() {
			return errMissed
		} else if conn.ConnectedServerName() == node.Name {
			return errors.Join(errMissed, conn.ForceReconnect())
		}
		from := []string{anywhere}
		if f.target = node.Name; keepsClients {
			from = slices.DeleteFunc(natsAddresses(r), func(address string) bool { return address == node.IP })
		}
		return r.network.partition(ctx, node.IP, from, func() { r.hold(ctx, f) })
	}
}

func (r *run) workersNATSNode(ctx context.Context, f *fault) (*natscluster.Node, error) {
	worker, err := r.victimsWorker(ctx, f)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, node := range r.nats.Nodes {
		if node.Serves(ctx, worker.host.address) {
			return node, nil
		}
	}
	return nil, errMissed
}

// hold keeps a fault going for its time. One that is to be borne stays until that has been seen, too.
func (r *run) hold(ctx context.Context, f *fault) {
	if pause(ctx, f.kind.lasts+f.downtime()); !f.kind.borne {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, maxRecovery)
	defer cancel()
	until(ctx, r.history.holds(func() bool {
		_, _, done := r.history.recoveryFrom(f, f.start, time.Now())
		return done
	}))
}
