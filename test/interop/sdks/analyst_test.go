//go:build interop

package sdks

import (
	"encoding/json"
	"fmt"
	"image/png"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// analystScript is what the model must have been told at each turn, and the code that it then runs.
var analystScript = []struct{ told, code string }{
	{"Which region is growing?", "import pandas as pd\ndf = pd.read_csv('data.csv')\ndf.shape"},
	{`\(12, 3\)`, "df.pivot(index='month', columns='region', values='sales')"},
	{`KeyError.*"is_error":true`, "t = df.pivot(index='month', columns='region', values='revenue')\nt.plot()\nprint((t.iloc[-1] - t.iloc[0]).idxmax())"},
	{`"text":"north".*"media_type":"image/png"`, ""},
}

// testAnalyst installs the package from the checkout, as the example's README does.
func (d dev) testAnalyst(t *testing.T) {
	t.Parallel()
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Messages []json.RawMessage }
		if !assert.NoError(t, json.NewDecoder(r.Body).Decode(&request)) {
			return
		}
		turn := len(request.Messages) / 2
		step := analystScript[turn]
		assert.Regexp(t, step.told, string(request.Messages[2*turn]))
		stop, block := "tool_use", map[string]any{"type": "tool_use", "id": fmt.Sprint("toolu_", turn), "name": "python", "input": map[string]string{"code": step.code}}
		if step.code == "" {
			stop, block = "end_turn", map[string]any{"type": "text", "text": "The north."}
		}
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{"type": "message", "role": "assistant", "stop_reason": stop, "content": []any{block}}))
	}))
	defer model.Close()

	python, dir := pipInstall(t, "tools", "--no-build-isolation", inCheckout(t, "sdk/python")), t.TempDir()
	example := inCheckout(t, "examples/data-analyst")
	cmd := d.command(t, dir, python, filepath.Join(example, "analyst.py"), filepath.Join(example, "sales.csv"), analystScript[0].told)
	cmd.Env = append(cmd.Env, "ANTHROPIC_BASE_URL="+model.URL, "ANTHROPIC_API_KEY=scripted", "no_proxy=127.0.0.1")
	assert.Equal(t, "The north.\nThe chart is in chart.png.\n", run(t, cmd))
	chart, err := png.Decode(strings.NewReader(read(t, filepath.Join(dir, "chart.png"))))
	require.NoError(t, err)
	assert.Greater(t, chart.Bounds().Dx(), 300)
}
