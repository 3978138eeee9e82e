package blob

import "time"

const maxWindow = 4 << 20

// A window is how many bytes may be on their way. It keeps to about a second's worth, so that a
// slow link is not taken for a dead one, by either end.
type window int

// adjust takes the time for which something was on its way.
func (w *window) adjust(took time.Duration) {
	if took < time.Second {
		*w = min(max(2**w, ChunkSize), maxWindow)
	} else {
		*w /= 2
	}
}
