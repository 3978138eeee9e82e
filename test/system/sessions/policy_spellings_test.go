package sessions

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestNeitherHomeNorBashChangesAVerdict(t *testing.T) {
	p := withProfile(t, `
tools:
  exec: {allow: [echo, cat, printf], deny: [bash]}
  write: {allow: [src], deny: [src/key]}
`)
	p.requireDenied(&events.FileWrite{Path: "~/src/key", Content: text("a")}, "tools.write.deny")
	p.OK(p.Send(&events.FileWrite{Path: "~/src/main", Content: text("code")}))
	for _, padding := range []string{"", strings.Repeat(" ", 144_000)} {
		require.Equal(t, new("code"), p.OK(p.Send(&events.Exec{Command: shell("cat src/main" + padding), PreferBash: true})).Stdout)
		p.requireDenied(&events.Exec{Command: shell("rm src/main" + padding), PreferBash: true}, `"rm src/main"`)
	}
	p.Result(p.Send(&events.Exec{Command: shell(`printf -v 'a[$(rm src/main)]' x`), PreferBash: true}))
	require.Equal(t, "code", p.Run("cat src/main"))
}
