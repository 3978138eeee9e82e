// Package report is what make bench writes: its figures as JSON, as tables and as a chart.
package report

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// Samples are the values of repeated runs.
type Samples []float64

// Add takes a time, in milliseconds.
func (s *Samples) Add(d time.Duration) { *s = append(*s, d.Seconds()*1000) }

// Summary describes samples. With under 100 runs, P99 is the largest.
type Summary struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	Runs int     `json:"runs"`
}

// Summary goes by nearest rank, so each figure is one that was seen.
func (s Samples) Summary() *Summary {
	if len(s) == 0 {
		return nil
	}
	sorted := slices.Sorted(slices.Values(s))
	rank := func(percent int) float64 { return round(sorted[(len(s)*percent+99)/100-1]) }
	return &Summary{P50: rank(50), P99: rank(99), Runs: len(s)}
}

func round(v float64) float64 { return math.Round(v*1e5) / 1e5 }

// Target is a bound on a row's value. One of its fields is set.
type Target struct {
	AtMost  float64 `json:"at_most,omitempty"`
	AtLeast float64 `json:"at_least,omitempty"`
}

func (t Target) String() string {
	if t.AtLeast > 0 {
		return fmt.Sprint("at least ", t.AtLeast)
	}
	return fmt.Sprint("at most ", t.AtMost)
}

// Row is one measurement.
type Row struct {
	Key      string   `json:"key"`
	Title    string   `json:"title"`
	Unit     string   `json:"unit"`
	Lullwake *Summary `json:"lullwake"`
	Baseline *Summary `json:"baseline,omitempty"`
	Target   Target   `json:"target,omitzero"`
	// Services says where Lullwake's services ran.
	Services string `json:"services,omitempty"`
	// Parts break it down.
	Parts []Row `json:"parts,omitempty"`
}

// Value is Lullwake's median, over the baseline's if there is one.
func (r Row) Value() float64 {
	if r.Baseline == nil {
		return r.Lullwake.P50
	}
	return r.Lullwake.P50 / r.Baseline.P50
}

// Missed reports whether the row has a target and falls short of it.
func (r Row) Missed() bool {
	return r.Value() < r.Target.AtLeast || r.Target.AtMost > 0 && r.Value() > r.Target.AtMost
}

func (r Row) verdict() string {
	switch {
	case r.Target == Target{}:
		return ""
	case r.Missed():
		return "missed: " + r.Target.String()
	}
	return "met: " + r.Target.String()
}

// Report is the rows of one run.
type Report struct {
	Machine string `json:"machine"`
	Rows    []Row  `json:"rows"`
}

// Put adds a row, in the place of any that has its key.
func (r *Report) Put(row Row) {
	if i := r.index(row.Key); i >= 0 {
		r.Rows[i] = row
	} else {
		r.Rows = append(r.Rows, row)
	}
}

func (r Report) index(key string) int {
	return slices.IndexFunc(r.Rows, func(row Row) bool { return row.Key == key })
}

// JSON has each row's value under its key, for scripts, and then all the rest.
func (r Report) JSON() ([]byte, error) {
	missed := []string{}
	all := map[string]any{"machine": r.Machine, "rows": r.Rows, "missed": &missed}
	for _, row := range r.Rows {
		if all[row.Key] = round(row.Value()); row.Missed() {
			missed = append(missed, row.Key)
		}
	}
	return json.MarshalIndent(all, "", "  ")
}

func (s *Summary) String() string {
	if s == nil {
		return "\t\t"
	}
	return fmt.Sprintf("%.4g\t%.4g\t%d", s.P50, s.P99, s.Runs)
}

func (r Report) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) } // a Builder takes all
	line("\tunit\tp50\tp99\truns\tbaseline p50\tp99\truns\tvalue\t")
	for _, row := range r.Rows {
		line("%s\t%s\t%s\t%s\t%.3g\t%s", row.Key, row.Unit, row.Lullwake, row.Baseline, row.Value(), row.verdict())
		for _, part := range row.Parts {
			line("  %s\t%s\t%s\t%s\t\t", part.Key, part.Unit, part.Lullwake, part.Baseline)
		}
	}
	_ = table.Flush()
	return text.String()
}
