package report

import (
	"encoding/json"
	"encoding/xml"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSummaryGoesByNearestRank(t *testing.T) {
	var many Samples
	for i := 200; i > 0; i-- {
		many = append(many, float64(i))
	}
	require.Equal(t, &Summary{P50: 100, P99: 198, Runs: 200}, many.Summary())
	require.Equal(t, &Summary{P50: 2, P99: 9, Runs: 3}, Samples{9, 1, 2}.Summary())
	require.Nil(t, Samples{}.Summary())
}

func pair(key string, ours, theirs float64, target Target) Row {
	return Row{Key: key, Title: key + " <&>", Lullwake: Samples{ours}.Summary(), Baseline: Samples{theirs}.Summary(), Target: target}
}

var example = Report{Rows: []Row{
	pair("just_met", 1, 4, Target{AtMost: 0.25}),
	pair("slow", 10_504, 10_000, Target{AtMost: 1.05}),
	pair("few", 40, 10, Target{AtLeast: 5}),
	pair("free", 7, 1, Target{}),
	{Key: "memory", Lullwake: Samples{21}.Summary(), Target: Target{AtMost: 20}},
}}

func TestAMissedTargetIsReportedAsMissed(t *testing.T) {
	text, err := example.JSON()
	require.NoError(t, err)
	var read map[string]any
	require.NoError(t, json.Unmarshal(text, &read))
	require.Equal(t, []any{"slow", "few", "memory"}, read["missed"])
	require.InDelta(t, 0.25, read["just_met"], 0)
	require.InDelta(t, 21, read["memory"], 0)
	require.Contains(t, example.String(), "missed: at least 5")
}

func TestTheChartIsDrawnFromTheJSON(t *testing.T) {
	text, err := example.JSON()
	require.NoError(t, err)
	svg, err := Chart(text)
	require.NoError(t, err)
	var drawn struct {
		Texts []string `xml:"text"`
		Bars  []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal(svg, &drawn))
	require.Subset(t, drawn.Texts, []string{"just_met <&>", "0.25× (n=1)", "met: at most 0.25", "missed: at most 1.05"})
	require.NotContains(t, drawn.Texts, "free <&>")
	// After the background and the legend.
	require.Equal(t, []string{"75.0", "300.0"}, []string{drawn.Bars[3].Width, drawn.Bars[4].Width})
}

func TestTheTableHasEachKeysLatestRow(t *testing.T) {
	var r Report
	r.Put(pair("wake", 1, 1, Target{AtMost: 1.25}))
	r.Put(pair("wake"+OverExec, 3000, 1000, Target{}))
	r.Put(Row{Key: "aside", Lullwake: Samples{1}.Summary()})
	r.Put(Row{Key: "wake", Title: "A wake", Unit: "ms", Lullwake: Samples{2200.4, 2300}.Summary(), Baseline: Samples{1100}.Summary(), Target: Target{AtMost: 1.25}})
	_, rows, _ := strings.Cut(r.Markdown(), "---|\n")
	require.Equal(t, "| A wake (ms) | 2200 | 1100 | 2 | 2 | ≤1.25, **missed** | 3 |\n", rows)
}
