package report

import (
	"encoding/json"
	"fmt"
	"html"
	"strings"
)

const (
	chartWidth = 780
	barsLeft   = 250
	barsWidth  = 300
	rowHeight  = 56
	legend     = 40

	ourColour, baselineColour, metColour, missedColour = "#2563eb", "#9ca3af", "#15803d", "#b91c1c"
)

// Chart draws, as SVG, the rows of a report's JSON that have a baseline and a target.
// Each pair of bars has a scale of its own.
func Chart(reportJSON []byte) ([]byte, error) {
	var r Report
	if err := json.Unmarshal(reportJSON, &r); err != nil {
		return nil, fmt.Errorf("read the report: %w", err)
	}
	var c canvas
	c.bar(barsLeft, 12, 14, ourColour, "Lullwake")
	c.bar(barsLeft+110, 12, 14, baselineColour, "Baseline")
	y := legend
	for _, row := range r.Rows {
		if row.Baseline == nil || row.Target == (Target{}) {
			continue
		}
		scale := barsWidth / max(row.Lullwake.P50, row.Baseline.P50)
		c.text(12, y+21, "#111827", row.Title)
		c.bar(barsLeft, y, row.Lullwake.P50*scale, ourColour, fmt.Sprintf("%.4g %s", row.Lullwake.P50, row.Unit))
		c.bar(barsLeft, y+18, row.Baseline.P50*scale, baselineColour, fmt.Sprintf("%.4g %s", row.Baseline.P50, row.Unit))
		colour := metColour
		if row.Missed() {
			colour = missedColour
		}
		c.text(chartWidth-135, y+12, colour, fmt.Sprintf("%.3g× (n=%d)", row.Value(), row.Lullwake.Runs))
		c.text(chartWidth-135, y+30, colour, row.verdict())
		y += rowHeight
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, chartWidth, y, &c.svg), nil
}

type canvas struct{ svg strings.Builder }

func (c *canvas) bar(x, y int, width float64, colour, label string) {
	fmt.Fprintf(&c.svg, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"14\" fill=%q/>\n", x, y, width, colour)
	c.text(x+int(width)+6, y+12, "#374151", label)
}

func (c *canvas) text(x, y int, colour, text string) {
	fmt.Fprintf(&c.svg, "<text x=\"%d\" y=\"%d\" fill=%q>%s</text>\n", x, y, colour, html.EscapeString(text))
}
