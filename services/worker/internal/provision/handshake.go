package provision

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

// handshake gets one pod an identity.
type handshake struct {
	*Egress
	Store    *store.Store
	Provider sandbox.Provider
	Address  events.Address
	Profile  string
	Sandbox  sandbox.Status
	Fence    uint64
}

// notLiveError says that an attempt has not made the identity live.
type notLiveError struct {
	// Since is when the wait began, however many attempts and workers it has taken.
	Since time.Time
	Cause error
}

func (e *notLiveError) Error() string { return "the sandbox has no identity: " + e.Cause.Error() }
func (e *notLiveError) Unwrap() error { return e.Cause }

// Lease returns until when the pod's identity holds, or zero if it has none.
func (h handshake) Lease(ctx context.Context) (time.Time, error) {
	stored, err := h.Store.Identity(ctx, h.Address)
	return h.leaseOf(stored), err
}

func (h handshake) leaseOf(stored *store.Identity) time.Time {
	if stored.PodUID != h.Sandbox.PodUID || !stored.Live(time.Now()) {
		return time.Time{}
	}
	return stored.LeaseUntil
}

// Attempt returns the pod's lease. If it has none, it is given a new identity, in the place of any
// other that the session has. An error other than [notLiveError] says nothing of the pod.
func (h handshake) Attempt(ctx context.Context) (time.Time, error) {
	stored, err := h.Store.Identity(ctx, h.Address)
	if lease := h.leaseOf(stored); err != nil || !lease.IsZero() {
		return lease, err
	}
	if stored.Fence > h.Fence {
		return time.Time{}, fmt.Errorf("the session's identity: %w", sandbox.ErrStale)
	}
	now := time.Now().UTC()
	since := now
	if stored.PodUID == h.Sandbox.PodUID && stored.LeaseUntil.IsZero() {
		since = stored.WantedSince
	}
	bootstrap, hash := identity.NewSecret()
	stored.Replace(store.Identity{
		ID: rand.Text(), Profile: h.Profile, Fence: h.Fence,
		Namespace: h.Sandbox.Ref.Namespace, Pod: h.Sandbox.Name, PodUID: h.Sandbox.PodUID, SandboxUID: h.Sandbox.UID,
		Bootstrap: hash, BootstrapExpires: now.Add(identity.BootstrapLife), WantedSince: since,
	})
	if err := h.Store.SaveIdentity(ctx, h.Address, stored); err != nil {
		return time.Time{}, err
	}

	call, cancel := context.WithTimeout(ctx, min(max(time.Until(since.Add(h.Timeout)), minAttempt), maxAttempt))
	defer cancel()
	cause := h.deliver(call, identity.Delivery{
		BrokerURL: h.BrokerURL, BrokerCA: h.BrokerCA,
		Tenant: h.Address.Tenant, Session: h.Address.Session, Identity: stored.ID, Bootstrap: bootstrap,
	})
	if stored, err = h.Store.Identity(ctx, h.Address); err != nil {
		return time.Time{}, err
	}
	lease := h.leaseOf(stored)
	switch {
	case cause == nil && !lease.IsZero():
		return lease, nil
	case cause == nil:
		cause = errors.New("the broker did not record the identity as live")
	case !lease.IsZero() && ctx.Err() == nil:
		// The broker's answer may have been lost, and with it the means to renew.
		err = h.Store.RevokeIdentity(ctx, h.Address, stored)
	}
	return time.Time{}, cmp.Or(err, error(&notLiveError{Since: since, Cause: cause}))
}

// deliver hands the bootstrap value to the sidecar, which tries it on the broker.
func (h handshake) deliver(ctx context.Context, delivery identity.Delivery) error {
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
