// Package attest makes a pending identity live once its pod has proved itself, and
// renews its lease.
package attest

import (
	"cmp"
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
// costs the cluster nothing, and cannot change an identity.
func (a *Authority) Attest(ctx context.Context, from netip.Addr, r identity.Attestation) (identity.Lease, error) {
	if r.Token == "" {
		return identity.Lease{}, refuse(identity.CodeBadRequest, "the projected token is missing")
	}
	ident, err := a.spendBootstrap(ctx, r)
	if err != nil {
		return identity.Lease{}, err
	}
	if err := a.checkPod(ctx, ident, from); err != nil {
		return identity.Lease{}, err
	}
	if err := a.checkToken(ctx, ident, r.Token); err != nil {
		return identity.Lease{}, err
	}
	if err := a.checkPod(ctx, ident, from); err != nil {
		return identity.Lease{}, err
	}
	capability, hash := identity.NewSecret()
	ident.IP, ident.Capability = from, hash
	if err := a.grant(ctx, r.Address, ident); errors.Is(err, store.ErrConflict) {
		return identity.Lease{}, refuse(identity.CodeUnknownIdentity, "the epoch was revoked or replaced during the handshake")
	} else if err != nil {
		return identity.Lease{}, err
	}
	return identity.Lease{Milliseconds: a.Lease.Milliseconds(), Capability: capability}, nil
}

// Renew starts a live identity's lease again. One that has lapsed stays so.
func (a *Authority) Renew(ctx context.Context, from netip.Addr, r identity.Renewal) (identity.Lease, error) {
	ident, err := a.identity(ctx, r.Address, r.Identity)
	switch {
	case err != nil:
		return identity.Lease{}, err
	case !identity.Matches(r.Capability, ident.Capability):
		return identity.Lease{}, refuse(identity.CodeWrongCapability, "the capability token is not this epoch's")
	case ident.IP != from:
		return identity.Lease{}, refuse(identity.CodeWrongAddress, "the request comes from %s, which is not the epoch's address", from)
	case !ident.Live(time.Now()):
		return identity.Lease{}, refuse(identity.CodeLeaseLapsed, "the lease ended at %s", ident.LeaseUntil.Format(time.RFC3339))
	}
	if there, err := a.Pods.Confirm(ctx, r.Address, ident, from); err != nil || !there {
		return identity.Lease{}, cmp.Or(err, errPodGone)
	}
	if err := a.grant(ctx, r.Address, ident); err != nil {
		return identity.Lease{}, err
	}
	return identity.Lease{Milliseconds: a.Lease.Milliseconds()}, nil
}

// identity gives one answer for a session that does not exist and for an id that is not its identity's.
func (a *Authority) identity(ctx context.Context, address events.Address, id string) (*store.Identity, error) {
	if err := address.Validate(); err != nil {
		return nil, refuse(identity.CodeBadRequest, "%v", err)
	}
	ident, err := a.Store.Identity(ctx, address)
	if err == nil && (id == "" || id != ident.ID) {
		err = refuse(identity.CodeUnknownIdentity, "there is no such epoch; it may have been revoked or replaced")
	}
	return ident, err
}

func (a *Authority) spendBootstrap(ctx context.Context, r identity.Attestation) (*store.Identity, error) {
	for {
		ident, err := a.identity(ctx, r.Address, r.Identity)
		switch {
		case err != nil:
			return nil, err
		case ident.Bootstrap == "":
			return nil, refuse(identity.CodeBootstrapUsed, "the epoch's bootstrap value has been used")
		case !time.Now().Before(ident.BootstrapExpires):
			return nil, refuse(identity.CodeBootstrapExpired, "the epoch's bootstrap value has expired")
		case !identity.Matches(r.Bootstrap, ident.Bootstrap):
			return nil, refuse(identity.CodeWrongBootstrap, "the bootstrap value is not this epoch's")
		}
		ident.Bootstrap = ""
		if err := a.Store.SaveIdentity(ctx, r.Address, ident); !errors.Is(err, store.ErrConflict) {
			return ident, err
		}
	}
}

// grant binds first, so that whoever sees the identity live finds it by its address too.
func (a *Authority) grant(ctx context.Context, address events.Address, ident *store.Identity) error {
	if err := a.bind(ctx, address, ident); err != nil {
		return err
	}
	ident.LeaseUntil = time.Now().Add(a.Lease).UTC()
	return a.Store.SaveIdentity(ctx, address, ident)
}

// bind gives way to another identity whose pod has the address even if that is not live, since it may
// be between the two writes of its own grant.
func (a *Authority) bind(ctx context.Context, address events.Address, ident *store.Identity) error {
	for {
		binding, holder, err := a.Store.Holder(ctx, ident.IP)
		if err != nil {
			return err
		}
		if holder != nil && (binding.Address != address || holder.ID != ident.ID) {
			if there, err := a.Pods.Confirm(ctx, binding.Address, holder, ident.IP); err != nil {
				return err
			} else if there {
				return refuse(identity.CodeAddressTaken, "another identity holds %s, and its pod still has that address", ident.IP)
			}
		}
		binding.Address, binding.Epoch = address, ident.ID
		if err := a.Store.SaveBinding(ctx, ident.IP, binding); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}
