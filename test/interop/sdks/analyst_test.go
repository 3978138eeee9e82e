//go:build interop

package sdks

import (
	"image/png"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var analystScript = []turn{
	{"Which region is growing?", "python", input{"code": "import pandas as pd\ndf = pd.read_csv('data.csv')\ndf.shape"}},
	{`\(12, 3\)`, "python", input{"code": "df.pivot(index='month', columns='region', values='sales')"}},
	{`KeyError.*"is_error":true`, "python", input{"code": "t = df.pivot(index='month', columns='region', values='revenue')\nt.plot()\nprint((t.iloc[-1] - t.iloc[0]).idxmax())"}},
	{told: `"text":"north".*"media_type":"image/png"`},
}

// testAnalyst installs the package from the checkout, as the example's README does.
func (d dev) testAnalyst(t *testing.T) {
	t.Parallel()
	python, dir := pipInstall(t, "tools", "--no-build-isolation", inCheckout(t, "sdk/python")), t.TempDir()
	example := inCheckout(t, "examples/data-analyst")
	cmd := d.command(t, dir, python, filepath.Join(example, "analyst.py"), filepath.Join(example, "sales.csv"), analystScript[0].told)
	cmd.Env = append(cmd.Env, scriptedModel(t, "The north.", analystScript)...)
	assert.Equal(t, "The north.\nThe chart is in chart.png.\n", run(t, cmd))
	chart, err := png.Decode(strings.NewReader(read(t, filepath.Join(dir, "chart.png"))))
	require.NoError(t, err)
	assert.Greater(t, chart.Bounds().Dx(), 300)
}
