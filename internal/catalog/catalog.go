// Package catalog holds the operator's description of tenants, profiles and the ways in.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// DefaultName names the tenant and the profile that exist when the file lists none.
const DefaultName = "default"

// DefaultNamespace holds the sandboxes of tenants that name no namespace.
const DefaultNamespace = "lullwake-sandboxes"

// The errors that Resolve wraps.
var (
	ErrUnknownTenant  = errors.New("unknown tenant")
	ErrUnknownProfile = errors.New("unknown profile")
)

// Quota caps a tenant's sessions. A cap of zero is none.
type Quota struct {
	Open, Awake int
	// Wait is how long a session is queued for a place among the awake.
	Wait time.Duration
	// Storage is how many bytes the tenant may keep in NATS. Zero is the default share.
	Storage int64
	// Snapshots is how many bytes its snapshots may take. See [Quota.SnapshotBudget].
	Snapshots int64
}

// SnapshotBudget is never zero, since a sandbox could otherwise fill the store that all share.
func (q Quota) SnapshotBudget() int64 { return cmp.Or(q.Snapshots, q.Storage, 100<<30) }

var defaultQuota = Quota{Awake: 1000, Wait: 5 * time.Minute}

type tenant struct {
	namespace      string
	profiles       []string
	defaultProfile string
	quota          Quota
}

// content is one version of the file. It never changes.
type content struct {
	tenants  map[string]tenant
	profiles map[string]Profile
	// tokens are by hash, issuers by their iss claim, and hooks by route.
	tokens  map[string]Token
	issuers map[string]Issuer
	hooks   map[string]Hook
	// replaced is closed when a later version takes over.
	replaced chan struct{}
}

// Catalog is a checked set of tenants and profiles. It is safe for concurrent use.
type Catalog struct {
	current atomic.Pointer[content]
	// file is where it came from, if it is to follow changes.
	file *file
}

// Resolve returns a tenant's profile, or its default one for the empty name. Errors go back to
// producers, so a profile that the tenant may not use is reported like one that does not exist.
func (c *Catalog) Resolve(tenant, profile string) (Profile, error) {
	now := c.current.Load()
	t, ok := now.tenants[tenant]
	if !ok {
		return Profile{}, fmt.Errorf("%w %q", ErrUnknownTenant, tenant)
	}
	if profile == "" {
		profile = t.defaultProfile
	}
	if !slices.Contains(t.profiles, profile) {
		return Profile{}, fmt.Errorf("%w %.128q: tenant %q has %s",
			ErrUnknownProfile, profile, tenant, strings.Join(t.profiles, ", "))
	}
	p := now.profiles[profile]
	p.Namespace = t.namespace
	return p, nil
}

// Profiles returns those that a tenant may use, as Resolve would.
func (c *Catalog) Profiles(tenant string) (profiles []Profile) {
	now := c.current.Load()
	t := now.tenants[tenant]
	for _, name := range t.profiles {
		p := now.profiles[name]
		p.Namespace = t.namespace
		profiles = append(profiles, p)
	}
	return profiles
}

// Quota returns a tenant's quota. An unknown tenant has no caps, and can open nothing anyway.
func (c *Catalog) Quota(tenant string) Quota { return c.current.Load().tenants[tenant].quota }

// MaxFileSize returns the size of the largest file that any of a tenant's profiles allows.
func (c *Catalog) MaxFileSize(tenant string) (size int64) {
	for _, p := range c.Profiles(tenant) {
		size = max(size, p.MaxFileSize)
	}
	return size
}

// HasTenant reports whether the file describes the tenant.
func (c *Catalog) HasTenant(name string) bool {
	_, ok := c.current.Load().tenants[name]
	return ok
}

// Path finds a file that the profile file names, relative to its own folder.
func (c *Catalog) Path(name string) string {
	if c.file == nil || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(c.file.path), name)
}

// Tenants returns the tenants' names, sorted.
func (c *Catalog) Tenants() []string { return slices.Sorted(maps.Keys(c.current.Load().tenants)) }

// Namespaces returns each namespace that a tenant uses, sorted.
func (c *Catalog) Namespaces() []string {
	var namespaces []string
	for _, t := range c.current.Load().tenants {
		namespaces = append(namespaces, t.namespace)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// Changed returns a channel that is closed at the next change. Get it before reading.
func (c *Catalog) Changed() <-chan struct{} { return c.current.Load().replaced }
