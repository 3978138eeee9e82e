package envd

import (
	"context"
	"slices"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
)

type lifeKey struct {
	session  events.Address
	openedAt int64
}

// profileIs applies a test to the session's profile. It asks which that is only if one of the tenant's
// would pass, and then only once.
func (c *call) profileIs(ctx context.Context, test func(catalog.Profile) bool) (bool, error) {
	life := lifeKey{c.Session.Address(), c.Session.PinnedTo().UnixNano()}
	candidates := c.Catalog.Profiles(life.session.Tenant)
	if !slices.ContainsFunc(candidates, test) {
		return false, nil
	}
	name, known := c.profiles.Get(life)
	if !known {
		status, err := c.Session.Status(ctx)
		if err != nil {
			return false, err
		}
		name = status.Profile
		c.profiles.Add(life, name)
	}
	return slices.ContainsFunc(candidates, func(p catalog.Profile) bool { return p.Name == name && test(p) }), nil
}
