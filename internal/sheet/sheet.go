// Package sheet writes usage as CSV that a spreadsheet can safely open.
package sheet

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

var (
	// formula also finds one behind a semicolon, where many spreadsheets begin a new cell.
	formula = regexp.MustCompile(`(^|;)([\s\pZ"]*[=+\-@＝＋－＠])`)
	// value is what would be taken for a number, a date, a time or a truth, or lose its apostrophe.
	value = regexp.MustCompile(`(?i)^'|^\s*(true|false|[\p{Sc}(.\s]*\d[\d\s.,:/%()\p{Sc}+-]*(e[+-]?\d+|[ap]m?|t[\d:.]+z?)?|` +
		`[\d\s./-]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[\s,./-]*\d[\d\s,./-]*|\d+[\s./-]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})\s*$`)
)

// text puts an apostrophe before what a spreadsheet would not leave as text.
func text(s string) string {
	if value.MatchString(s) {
		s = "'" + s
	}
	return formula.ReplaceAllString(s, "$1'$2")
}

// WriteUsage writes a line of headings, and one for each row. The columns are the same for every query.
func WriteUsage(w io.Writer, u events.Usage) error {
	lines := csv.NewWriter(w)
	// The writer keeps its first error.
	_ = lines.Write([]string{"tenant", "from", "to", "session", "label", "value", "awake_seconds", "dozing_seconds", "commands", "stored_bytes"})
	for _, row := range u.Rows {
		from, to := u.From, u.To
		if u.Step > 0 {
			if from = row.Start; from.Add(time.Duration(u.Step)).Before(to) {
				to = from.Add(time.Duration(u.Step))
			}
		}
		_ = lines.Write([]string{
			text(u.Tenant), from.Format(time.RFC3339Nano), to.Format(time.RFC3339Nano), text(row.Session), text(row.Label), text(row.Value),
			strconv.FormatFloat(row.AwakeSeconds, 'f', -1, 64), strconv.FormatFloat(row.DozingSeconds, 'f', -1, 64),
			strconv.FormatInt(row.Commands, 10), strconv.FormatInt(row.StoredBytes, 10),
		})
	}
	lines.Flush()
	return lines.Error()
}
