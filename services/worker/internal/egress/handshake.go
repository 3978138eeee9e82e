package egress

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	// One attempt gets what is left of the wait, within these bounds. The lower outlasts the
	// sidecar's tries at the broker, or the last attempt would never hear the cause.
	minAttempt, maxAttempt = 8 * time.Second, 15 * time.Second
	maxReceipt             = 4 << 10
)

// Handshake gets one pod an identity.
type Handshake struct {
	*Settings
	Store    *store.Store
	Provider sandbox.Provider
	Address  events.Address
	Profile  string
	Sandbox  sandbox.Status
	Fence    uint64
}

// NotLiveError says that an attempt has not made the epoch live.
type NotLiveError struct {
	// Since is when the wait began, however many attempts and workers it has taken.
	Since time.Time
	Cause error
}

func (e *NotLiveError) Error() string { return "the sandbox has no identity: " + e.Cause.Error() }
func (e *NotLiveError) Unwrap() error { return e.Cause }

// Lease returns until when the pod's identity holds, or zero if it has none.
func (h Handshake) Lease(ctx context.Context) (time.Time, error) {
	epoch, err := h.Store.Identity(ctx, h.Address)
	return h.leaseOf(epoch), err
}

func (h Handshake) leaseOf(epoch *store.Identity) time.Time {
	if epoch.PodUID != h.Sandbox.PodUID || !epoch.Live(time.Now()) {
		return time.Time{}
	}
	return epoch.LeaseUntil
}

// Attempt returns the pod's lease. If it has none, it is given a new epoch, in the place of any
// other that the session has. An error other than [NotLiveError] says nothing of the pod.
func (h Handshake) Attempt(ctx context.Context) (time.Time, error) {
	epoch, err := h.Store.Identity(ctx, h.Address)
	if lease := h.leaseOf(epoch); err != nil || !lease.IsZero() {
		return lease, err
	}
	if epoch.Fence > h.Fence {
		return time.Time{}, fmt.Errorf("the session's epoch: %w", sandbox.ErrStale)
	}
	now := time.Now().UTC()
	since := now
	if epoch.PodUID == h.Sandbox.PodUID && epoch.LeaseUntil.IsZero() {
		since = epoch.WantedSince
	}
	bootstrap, hash := identity.NewSecret()
	epoch.Replace(store.Identity{
		ID: rand.Text(), Profile: h.Profile, Fence: h.Fence,
		Namespace: h.Sandbox.Ref.Namespace, Pod: h.Sandbox.Name, PodUID: h.Sandbox.PodUID, SandboxUID: h.Sandbox.UID,
		Bootstrap: hash, BootstrapExpires: now.Add(identity.BootstrapLife), WantedSince: since,
	})
	if err := h.Store.SaveIdentity(ctx, h.Address, epoch); err != nil {
		return time.Time{}, err
	}

	call, cancel := context.WithTimeout(ctx, min(max(time.Until(since.Add(h.Timeout)), minAttempt), maxAttempt))
	defer cancel()
	cause := h.deliver(call, identity.Delivery{
		BrokerURL: h.BrokerURL, BrokerCA: h.BrokerCA,
		Tenant: h.Address.Tenant, Session: h.Address.Session, Epoch: epoch.ID, Bootstrap: bootstrap,
	})
	if epoch, err = h.Store.Identity(ctx, h.Address); err != nil {
		return time.Time{}, err
	}
	lease := h.leaseOf(epoch)
	switch {
	case cause == nil && !lease.IsZero():
		return lease, nil
	case cause == nil:
		cause = errors.New("the broker did not record the epoch as live")
	case !lease.IsZero() && ctx.Err() == nil:
		// The broker's answer may have been lost, and with it the means to renew.
		err = h.Store.RevokeIdentity(ctx, h.Address, epoch)
	}
	return time.Time{}, cmp.Or(err, error(&NotLiveError{Since: since, Cause: cause}))
}

// deliver hands the bootstrap value to the sidecar, which tries it on the broker.
func (h Handshake) deliver(ctx context.Context, delivery identity.Delivery) error {
	conn, err := h.Provider.Dial(ctx, sandbox.Endpoint{Ref: h.Sandbox.Ref, Name: h.Sandbox.Name, Sidecar: true})
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var receipt identity.Receipt
	if err = json.NewEncoder(conn).Encode(delivery); err == nil {
		err = json.NewDecoder(io.LimitReader(conn, maxReceipt)).Decode(&receipt)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return errors.New("the sidecar did not answer in time; can it reach the broker?")
	case err != nil:
		return fmt.Errorf("reach the sidecar: %w", err)
	case receipt.Error != "":
		return errors.New(receipt.Error)
	}
	return nil
}
