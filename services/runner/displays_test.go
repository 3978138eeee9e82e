package runner

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/mask"
)

func TestDisplaysAreMaskedAndKeptWholeOrCounted(t *testing.T) {
	workspace, err := files.New(t.TempDir(), t.TempDir())
	require.NoError(t, err)
	d := &displays{spool: workspace.NewSpool(), secrets: &mask.Secrets{}, limit: 100}
	d.secrets.Add([]string{"0123456789abcdefSECRET"})
	show := func(text string, missing int64, main bool) {
		display := `{"text/plain":"` + text + `"}`
		d.add(strings.NewReader(display), int64(len(display))+missing, main)
	}
	show("cut off", 1, false)
	show("0123456789abcdefSECRET", 0, false)
	show(strings.Repeat("x", 100), 0, false)
	show("last", 0, true)

	var o wire.CodeOutcome
	require.Nil(t, d.finish(&o))
	require.JSONEq(t, `[{"text/plain":"0123456789abcdef******"},{"text/plain":"last"}]`, string(o.Results))
	require.Equal(t, []int{2, 2, 1}, []int{o.Shown, o.Omitted, *o.Main})
}
