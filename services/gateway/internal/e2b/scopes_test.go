package e2b

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestEveryRouteNeedsTheScopeOfWhatItDoes(t *testing.T) {
	for _, route := range Routes() {
		want := events.ScopeManage
		switch {
		case route.Refusal != "", strings.HasSuffix(route.Pattern, "/connect"):
			// The one does nothing, and the other gives a key what it has.
			want = events.AllScopes
		case strings.HasPrefix(route.Pattern, "GET "):
			want = events.ScopeRead
		}
		assert.Equal(t, want.String(), route.Needs.String(), route.Pattern)
	}
}
