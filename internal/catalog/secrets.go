package catalog

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/pkg/events"
)

// Withholds reports whether the path that a route's file has for a session is someone else's. Names
// can make it so: under {tenant}/{session}, a session called db would get another profile's {tenant}/db.
//
// A path belongs to whatever spells out the most of it. A route may still have one that belongs to a
// profile of the same tenant.
func (c *Catalog) Withholds(file SecretFile, address events.Address) bool {
	now, own := c.current.Load(), c.located(file)
	path := own.For(address)
	if path == string(own) {
		return false
	}
	for _, hook := range now.hooks {
		if slices.ContainsFunc(hook.SecretFiles, func(name string) bool { return string(c.located(SecretFile(name))) == path }) {
			return true
		}
	}
	withheld := false
	for name, profile := range now.profiles {
		for _, other := range profile.secretFiles() {
			if other = c.located(other); other == own || other.spelled() < own.spelled() || !other.couldBe(path) {
				continue
			}
			if other.couldBeFor(address.Tenant, path) && slices.Contains(now.tenants[address.Tenant].profiles, name) {
				return false
			}
			for tenant := range now.tenants {
				withheld = withheld || other.couldBeFor(tenant, path)
			}
		}
	}
	return withheld
}

func (c *Catalog) located(file SecretFile) SecretFile {
	return SecretFile(filepath.Clean(c.Path(string(file))))
}

func (p Profile) secretFiles() (files []SecretFile) {
	if p.Egress != nil {
		for _, route := range p.Egress.Routes {
			files = append(files, route.SecretFiles...)
		}
	}
	return files
}

// spelled counts what no name decides.
func (f SecretFile) spelled() int { return len(f.For(events.Address{})) }

// couldBe reports whether there are names for which the file has this path.
func (f SecretFile) couldBe(path string) bool { return f.couldBeFor(anyName, path) }

func (f SecretFile) couldBeFor(tenant, path string) bool {
	pattern := SecretFile(globQuoter.Replace(string(f))).For(events.Address{Tenant: tenant, Session: anyName})
	matches, _ := filepath.Match(pattern, path) // It is quoted.
	return matches
}

const anyName = "?*"

var globQuoter = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
