package naming

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

func TestNameNeverChanges(t *testing.T) {
	require.Equal(t, "lw-acme-fix-bug-7-2-2ghhrpyplbraq5db", Name("prod", sandbox.Ref{Tenant: "Acme", Session: "fix_bug--7", Incarnation: 2}))
	assigned := sandbox.Ref{Tenant: "Acme", Session: "fix_bug--7", Incarnation: 2, Spare: "X"}
	require.Equal(t, "lw-acme-spare-xf7i3kycsjwhpy5o", Name("prod", assigned))
	require.Equal(t, Name("prod", assigned), Name("prod", assigned.AsSpare()))
}

func TestNamesAreValid(t *testing.T) {
	part := rapid.StringMatching(`[A-Za-z0-9_-]{1,128}`)
	rapid.Check(t, func(t *rapid.T) {
		ref := sandbox.Ref{Tenant: part.Draw(t, "tenant"), Session: part.Draw(t, "session"), Incarnation: rapid.Uint64().Draw(t, "incarnation")}
		require.Empty(t, validation.IsDNS1035Label(Name("prod", ref)))
		require.Empty(t, validation.IsValidLabelValue(Digested(ref.Session, ref.Session)))
	})
}

func TestLookalikesGetTheirOwnNames(t *testing.T) {
	names := map[string]bool{}
	for _, installation := range []string{"prod", "staging"} {
		for _, ref := range []sandbox.Ref{
			{Tenant: "a-b", Session: "c"},
			{Tenant: "a", Session: "b-c"},
			{Tenant: "a", Session: "b_c"},
			{Tenant: "a", Session: "B-c"},
			{Tenant: "a", Session: "b-c", Incarnation: 1},
		} {
			name := Name(installation, ref)
			require.NotContains(t, names, name)
			names[name] = true
		}
	}
}
