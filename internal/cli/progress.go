package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/store/budget"
)

const (
	unknownSize  = -1
	barWidth     = 24
	redrawPeriod = 100 * time.Millisecond
	clearLine    = "\r\x1b[K"
)

// A progress counts what is read through it, and draws a bar if it has a screen.
type progress struct {
	source      io.Reader
	screen      io.Writer
	done, total int64
	complete    bool

	started, drawn time.Time
}

func (a *app) newProgress(source io.Reader, total int64) *progress {
	now := time.Now()
	p := &progress{source: source, total: total, started: now, drawn: now}
	if isFancyTerminal(a.stderr) {
		p.screen = a.stderr
	}
	return p
}

func (p *progress) Read(b []byte) (int, error) {
	n, err := p.source.Read(b)
	p.done += int64(n)
	p.complete = err == io.EOF
	if now := time.Now(); p.screen != nil && (now.Sub(p.drawn) >= redrawPeriod || err != nil && p.visible()) {
		p.drawn = now
		fmt.Fprint(p.screen, clearLine+p.line(now.Sub(p.started)))
	}
	return n, err
}

func (p *progress) visible() bool { return p.drawn.After(p.started) }

func (p *progress) line(elapsed time.Duration) string {
	rate := budget.FormatSize(int64(float64(p.done)/elapsed.Seconds())) + "/s"
	if p.total <= 0 {
		return budget.FormatSize(p.done) + "  " + rate
	}
	return shareText(p.done, p.total) + "  " + rate
}

func shareText(done, total int64) string {
	share := min(float64(done)/float64(total), 1)
	bar := strings.Repeat("=", int(share*barWidth))
	return fmt.Sprintf("[%-*s] %3d%% of %s", barWidth, bar, int(share*100), budget.FormatSize(total))
}

func (p *progress) clear() {
	if p.visible() {
		fmt.Fprint(p.screen, clearLine)
	}
}
