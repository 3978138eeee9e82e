// Package attest makes a pending epoch live once a pod has proved that it is the epoch's, and
// renews its lease.
package attest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	authclient "k8s.io/client-go/kubernetes/typed/authentication/v1"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/broker/internal/pods"
)

// Authority judges attestations and renewals. It keeps nothing, so any replica may be asked.
type Authority struct {
	Store   *store.Store
	Pods    *pods.Pods
	Reviews authclient.TokenReviewInterface
	// ServiceAccount is the one that every sandbox must run as.
	ServiceAccount string
	Lease          time.Duration
}

func refuse(code, format string, args ...any) error {
	return &identity.Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Attest asks nothing of the API server until the bootstrap value is spent, so a caller without one
// costs the cluster nothing, and cannot change an epoch.
func (a *Authority) Attest(ctx context.Context, from netip.Addr, r identity.Attestation) (identity.Lease, error) {
	if r.Token == "" {
		return identity.Lease{}, refuse(identity.CodeBadRequest, "the projected token is missing")
	}
	epoch, err := a.spendBootstrap(ctx, r)
	if err != nil {
		return identity.Lease{}, err
	}
	if err := a.checkPod(ctx, epoch, from); err != nil {
		return identity.Lease{}, err
	}
	if err := a.checkToken(ctx, epoch, r.Token); err != nil {
		return identity.Lease{}, err
	}
	if err := a.checkPod(ctx, epoch, from); err != nil {
		return identity.Lease{}, err
	}
	capability, hash := identity.NewSecret()
	epoch.IP, epoch.Capability = from, hash
	if err := a.grant(ctx, r.Address, epoch); errors.Is(err, store.ErrConflict) {
		return identity.Lease{}, refuse(identity.CodeUnknownEpoch, "the epoch was revoked or replaced during the handshake")
	} else if err != nil {
		return identity.Lease{}, err
	}
	return identity.Lease{Milliseconds: a.Lease.Milliseconds(), Capability: capability}, nil
}

// Renew starts a live epoch's lease again. One that has lapsed stays so.
func (a *Authority) Renew(ctx context.Context, from netip.Addr, r identity.Renewal) (identity.Lease, error) {
	epoch, err := a.epoch(ctx, r.Address, r.Epoch)
	switch {
	case err != nil:
		return identity.Lease{}, err
	case !identity.Matches(r.Capability, epoch.Capability):
		return identity.Lease{}, refuse(identity.CodeWrongCapability, "the capability token is not this epoch's")
	case epoch.IP != from:
		return identity.Lease{}, refuse(identity.CodeWrongAddress, "the request comes from %s, which is not the epoch's address", from)
	case !epoch.Live(time.Now()):
		return identity.Lease{}, refuse(identity.CodeLeaseLapsed, "the lease ended at %s", epoch.LeaseUntil.Format(time.RFC3339))
	}
	if there, err := a.Pods.Confirm(ctx, r.Address, epoch, from); err != nil {
		return identity.Lease{}, err
	} else if !there {
		return identity.Lease{}, errPodGone
	}
	if err := a.grant(ctx, r.Address, epoch); err != nil {
		return identity.Lease{}, err
	}
	return identity.Lease{Milliseconds: a.Lease.Milliseconds()}, nil
}

// epoch gives one answer for a session that does not exist and for an id that is not its epoch's.
func (a *Authority) epoch(ctx context.Context, address events.Address, id string) (*store.Identity, error) {
	if err := address.Validate(); err != nil {
		return nil, refuse(identity.CodeBadRequest, "%v", err)
	}
	epoch, err := a.Store.Identity(ctx, address)
	if err == nil && (id == "" || id != epoch.ID) {
		err = refuse(identity.CodeUnknownEpoch, "there is no such epoch; it may have been revoked or replaced")
	}
	return epoch, err
}

func (a *Authority) spendBootstrap(ctx context.Context, r identity.Attestation) (*store.Identity, error) {
	for {
		epoch, err := a.epoch(ctx, r.Address, r.Epoch)
		switch {
		case err != nil:
			return nil, err
		case epoch.Bootstrap == "":
			return nil, refuse(identity.CodeBootstrapUsed, "the epoch's bootstrap value has been used")
		case !time.Now().Before(epoch.BootstrapExpires):
			return nil, refuse(identity.CodeBootstrapExpired, "the epoch's bootstrap value has expired")
		case !identity.Matches(r.Bootstrap, epoch.Bootstrap):
			return nil, refuse(identity.CodeWrongBootstrap, "the bootstrap value is not this epoch's")
		}
		epoch.Bootstrap = ""
		if err := a.Store.SaveIdentity(ctx, r.Address, epoch); !errors.Is(err, store.ErrConflict) {
			return epoch, err
		}
	}
}

// grant binds first, so that whoever sees the epoch live finds it by its address too.
func (a *Authority) grant(ctx context.Context, address events.Address, epoch *store.Identity) error {
	if err := a.bind(ctx, address, epoch); err != nil {
		return err
	}
	epoch.LeaseUntil = time.Now().Add(a.Lease).UTC()
	return a.Store.SaveIdentity(ctx, address, epoch)
}

// bind gives way to another epoch whose pod has the address even if that is not live, since it may
// be between the two writes of its own grant.
func (a *Authority) bind(ctx context.Context, address events.Address, epoch *store.Identity) error {
	for {
		binding, holder, err := a.Store.Holder(ctx, epoch.IP)
		if err != nil {
			return err
		}
		if holder != nil && (binding.Address != address || holder.ID != epoch.ID) {
			if there, err := a.Pods.Confirm(ctx, binding.Address, holder, epoch.IP); err != nil {
				return err
			} else if there {
				return refuse(identity.CodeAddressTaken, "another identity holds %s, and its pod still has that address", epoch.IP)
			}
		}
		binding.Address, binding.Epoch = address, epoch.ID
		if err := a.Store.SaveBinding(ctx, epoch.IP, binding); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}
