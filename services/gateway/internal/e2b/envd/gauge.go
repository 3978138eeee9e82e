package envd

import (
	"context"
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// Only a result says that output was capped, and a terminal or a server has none for a long time. So
// a stream that has fallen silent is held against the cap.
const gaugeEvery = time.Second

var errCapped = incomplete("the command has printed as much as its profile's maxOutput, so no more will come; it is still running, so kill it, and send that much to a file")

// gauge counts a command's output.
type gauge struct {
	// printed is what has been seen, and lastTick what had been at the tick before.
	printed, lastTick int64
	// whole says that printed includes what came before the stream began.
	whole bool
	// cleared says that lastTick was found to be under the cap.
	cleared bool
}

// checkCap leaves a question that gets no answer for the next tick.
func (r *relay) checkCap(ctx context.Context) error {
	g := &r.gauge
	if g.printed != g.lastTick {
		g.lastTick, g.cleared = g.printed, false
		return nil
	}
	if g.cleared || !r.announced || !r.countEarlier(ctx) {
		return nil
	}
	// The cut is made between characters.
	capped, err := r.profileIs(ctx, func(p catalog.Profile) bool { return g.printed > p.MaxOutput-utf8.UTFMax })
	if g.cleared = err == nil; capped {
		return errCapped
	}
	return nil
}

// countEarlier adds the output that the stream has passed over, and reports whether it could.
func (r *relay) countEarlier(ctx context.Context) bool {
	if r.after == 0 || r.gauge.whole {
		return true
	}
	ends := map[events.Stream]int64{}
	for stored, err := range r.Session.Events(ctx, client.Query{Kind: events.KindOutput, Source: r.work.Source(), ID: r.work.ID()}) {
		if err != nil {
			return false
		} else if stored.Sequence > r.after {
			break
		}
		var output events.Output
		if json.Unmarshal(stored.Event.Data(), &output) == nil {
			ends[output.Stream] = output.Offset + int64(len(output.Text)+len(output.Base64))
		}
	}
	r.gauge.printed += ends[events.Stdout] + ends[events.Stderr]
	r.gauge.lastTick, r.gauge.whole = r.gauge.printed, true
	return true
}
