// Package config holds the operator's description of tenants and profiles.
package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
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

// Profile says where a session's sandbox comes from and what limits it has.
// A timer of zero is off.
type Profile struct {
	Name string
	// Namespace is that of the tenant for which the profile was resolved.
	Namespace string
	Pool      string
	Container string

	IdleTimeout    time.Duration
	MaxLifetime    time.Duration
	StartTimeout   time.Duration
	CommandTimeout time.Duration

	// Reopen lets any new event open a closed session afresh.
	Reopen bool
	// Concurrent lets up to MaxConcurrent events run without waiting for each other.
	Concurrent    bool
	MaxConcurrent int

	MaxEventSize int64
	MaxOutput    int64
	MaxFileSize  int64
}

// DefaultProfile returns the value of every setting that a profile leaves out.
func DefaultProfile() Profile {
	return Profile{
		Name:           DefaultName,
		Pool:           "lullwake-default",
		Container:      "sandbox",
		IdleTimeout:    5 * time.Minute,
		MaxLifetime:    48 * time.Hour,
		StartTimeout:   3 * time.Minute,
		CommandTimeout: time.Hour,
		MaxConcurrent:  16,
		MaxEventSize:   512 << 10,
		MaxOutput:      64 << 20,
		MaxFileSize:    1 << 30,
	}
}

type tenant struct {
	namespace      string
	profiles       []string
	defaultProfile string
}

// Catalog is a checked set of tenants and profiles. It is safe for concurrent use.
type Catalog struct {
	tenants  map[string]tenant
	profiles map[string]Profile
}

// Resolve returns a tenant's profile, or its default one for the empty name. Errors go back to
// producers, so a profile that the tenant may not use is reported like one that does not exist.
func (c *Catalog) Resolve(tenant, profile string) (Profile, error) {
	t, ok := c.tenants[tenant]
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
	p := c.profiles[profile]
	p.Namespace = t.namespace
	return p, nil
}

// Tenants returns the tenants' names, sorted.
func (c *Catalog) Tenants() []string { return slices.Sorted(maps.Keys(c.tenants)) }

// Namespaces returns each namespace that a tenant uses, sorted.
func (c *Catalog) Namespaces() []string {
	var namespaces []string
	for _, t := range c.tenants {
		namespaces = append(namespaces, t.namespace)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}
