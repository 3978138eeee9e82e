package report

import (
	"fmt"
	"strings"
)

// OverExec ends the key of a row that was measured with pods/exec as the way to the runner.
const OverExec = "_over_exec"

// Markdown is the table of docs/performance.md: the rows that have a baseline or a target, each
// with its value over pods/exec beside it.
func (r Report) Markdown() string {
	var text strings.Builder
	text.WriteString("| Median | Lullwake | Baseline | Runs | Ratio | Target | Over `pods/exec` |\n|---|---|---|---|---|---|---|\n")
	for _, row := range r.Rows {
		if strings.HasSuffix(row.Key, OverExec) || row.Baseline == nil && row.Target == (Target{}) {
			continue
		}
		var baseline, ratio, target, overExec string
		if row.Baseline != nil {
			baseline, ratio = figure(row.Baseline.P50), figure(row.Value())
		}
		if row.Target != (Target{}) {
			target = strings.NewReplacer("at most ", "≤", "at least ", "≥").Replace(row.Target.String())
		}
		if row.Missed() {
			target += ", **missed**"
		}
		if i := r.index(row.Key + OverExec); i >= 0 {
			overExec = figure(r.Rows[i].Value())
		}
		fmt.Fprintf(&text, "| %s (%s) | %s | %s | %d | %s | %s | %s |\n",
			row.Title, row.Unit, figure(row.Lullwake.P50), baseline, row.Lullwake.Runs, ratio, target, overExec)
	}
	return text.String()
}

// figure has three digits, or as many as come before the point.
func figure(v float64) string {
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}
