package store

import (
	"context"
	"encoding/hex"
	"net/netip"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Identity is the identity of one pod of a session. A session has at most one. The worker writes it
// as pending, the broker makes it live, and either revokes it.
type Identity struct {
	record.Stamp
	// ID is random, and empty if the session has no identity.
	ID      string `json:"id"`
	Profile string `json:"profile"`
	// Fence is that of the task that made it. An earlier task may neither replace nor revoke it.
	Fence uint64 `json:"fence"`
	// Namespace, Pod, PodUID and SandboxUID say which pod may take it up.
	Namespace  string `json:"namespace"`
	Pod        string `json:"pod"`
	PodUID     string `json:"podUid"`
	SandboxUID string `json:"sandboxUid"`

	// Bootstrap is the hash of the bootstrap value until that has been used.
	Bootstrap        string    `json:"bootstrap,omitempty"`
	BootstrapExpires time.Time `json:"bootstrapExpires,omitzero"`
	// WantedSince is when the worker began to wait for this pod to have an identity.
	WantedSince time.Time `json:"wantedSince,omitzero"`

	// IP, Capability, which is a hash, and LeaseUntil are set by the broker.
	IP         netip.Addr `json:"ip,omitzero"`
	Capability string     `json:"capability,omitempty"`
	LeaseUntil time.Time  `json:"leaseUntil,omitzero"`
}

// Live reports whether the identity has been attested, and its lease holds.
func (e *Identity) Live(now time.Time) bool { return now.Before(e.LeaseUntil) }

// Replace makes e another identity that can be saved in its place.
func (e *Identity) Replace(next Identity) {
	next.Stamp = e.Stamp
	*e = next
}

// Binding says which identity last took an IP address. It counts only while that identity is live and
// has the address.
type Binding struct {
	record.Stamp
	Address events.Address `json:"address"`
	// Epoch is the identity's ID, under the name that it is stored by.
	Epoch string `json:"epoch"`
}

func identityKey(address events.Address) string { return "epoch." + recordKey(address) }

// An address has dots or colons, and a key can have neither.
func bindingKey(ip netip.Addr) string { return "ip." + hex.EncodeToString(ip.Unmap().AsSlice()) }

// Identity returns an empty one if the session has none.
func (s *Store) Identity(ctx context.Context, address events.Address) (*Identity, error) {
	ident := &Identity{}
	return ident, s.load(ctx, identities, identityKey(address), ident)
}

// SaveIdentity fails with [ErrConflict] if the identity has been written or revoked since it was read.
func (s *Store) SaveIdentity(ctx context.Context, address events.Address, ident *Identity) error {
	return s.save(ctx, identities, identityKey(address), ident)
}

// RevokeIdentity deletes the identity that was read, whatever has been renewed since, and no later one.
func (s *Store) RevokeIdentity(ctx context.Context, address events.Address, ident *Identity) error {
	for id := ident.ID; id != "" && ident.ID == id; {
		err := s.purge(ctx, identities.stream(), identities.subject(identityKey(address)), ident.Revision)
		if err == nil {
			ident, err = s.Identity(ctx, address)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Binding returns an empty binding if no identity has taken the address lately.
func (s *Store) Binding(ctx context.Context, ip netip.Addr) (*Binding, error) {
	binding := &Binding{}
	return binding, s.load(ctx, identities, bindingKey(ip), binding)
}

// SaveBinding fails with [ErrConflict] if the binding has been written since it was read. Like an
// identity, it must be saved again at each renewal, or it expires.
func (s *Store) SaveBinding(ctx context.Context, ip netip.Addr, binding *Binding) error {
	return s.save(ctx, identities, bindingKey(ip), binding)
}

// Holder returns an address's binding and the identity that it names, live or not. The identity is nil if
// there is no binding, or if that identity has been revoked or replaced.
func (s *Store) Holder(ctx context.Context, ip netip.Addr) (*Binding, *Identity, error) {
	binding, err := s.Binding(ctx, ip)
	if err != nil || binding.Epoch == "" {
		return binding, nil, err
	}
	ident, err := s.Identity(ctx, binding.Address)
	if err != nil || ident.ID != binding.Epoch {
		return binding, nil, err
	}
	return binding, ident, nil
}

// IdentityStream names the stream behind the bucket of identities.
func IdentityStream() string { return identities.stream() }
