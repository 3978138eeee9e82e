package runner

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/cores"
	"github.com/lullwake/lullwake/services/runner/internal/mask"
	"github.com/lullwake/lullwake/services/runner/internal/process"
	"github.com/lullwake/lullwake/services/runner/internal/pty"
)

const (
	// mergeWindow is the least time between two items of a stream, unless they are full.
	// Output after a quiet spell, or after input, goes out at once.
	mergeWindow = 10 * time.Millisecond
	// characterPatience is how long what may be the start of a UTF-8 character waits for its end,
	// in output that is not text. In text it waits for good.
	characterPatience = time.Second
	// orderedSwitches is how often output may go from one stream to the other and keep its order,
	// which takes an item each time.
	orderedSwitches = 256
	// lingerLimit is how long a result waits for children that are still writing.
	lingerLimit = time.Second
)

// capture moves a command's output from the pipes to the outbox.
type capture struct {
	runner *runner
	key    string
	// itemSize is the most that goes in one item.
	itemSize int
	// ended is cancelled once the command has.
	ended          context.Context
	end            context.CancelFunc
	stdout, stderr stream
	// pumped is closed when both pumps have ended.
	pumped chan struct{}
	// prompted says that the command has been given input since it last printed.
	prompted atomic.Bool

	// mu is held by a pump except while it reads.
	mu        sync.Mutex
	switches  int
	allowance int64
	truncated bool
}

type stream struct {
	*capture
	pipe                 *os.File
	isStderr, isTerminal bool
	pending              []byte
	tail                 []byte
	// written counts all that the command wrote, and stored what of it is in the outbox.
	written, stored int64
	binary          bool
	mask            *mask.Stream
}

// newCapture takes over the runner's ends of the pipes. terminal says that stdout is a terminal's master.
func (r *runner) newCapture(key string, stdout, stderr *os.File, maxOutput int64, terminal bool) *capture {
	c := &capture{runner: r, key: key, allowance: maxOutput, pumped: make(chan struct{})}
	if c.allowance == 0 {
		c.allowance = math.MaxInt64
	}
	c.itemSize = min(cmp.Or(r.latestHello().LargestOutput, wire.UsualOutputData), r.journal.LargestOutput())
	c.ended, c.end = context.WithCancel(context.Background())
	c.stdout = stream{capture: c, pipe: stdout, mask: r.secrets.NewStream(), isTerminal: terminal}
	c.stderr = stream{capture: c, pipe: stderr, mask: r.secrets.NewStream(), isStderr: true}
	go func() {
		var other sync.WaitGroup
		other.Go(c.stderr.pump)
		c.stdout.pump()
		other.Wait()
		close(c.pumped)
	}()
	return c
}

// linger lets children that hold the pipes pass on what they have, as a tee does that a script
// writes through. One that is only waiting, such as a server, delays nothing.
func (c *capture) linger(busy func() bool) {
	limit := time.After(lingerLimit)
	// One look can miss a process that wakes another and sleeps.
	for idle := 0; idle < 2; idle++ {
		select {
		case <-c.pumped:
			return
		case <-limit:
			return
		case <-time.After(mergeWindow / 2):
		}
		if process.Unread(c.stdout.pipe)+process.Unread(c.stderr.pipe) > 0 || busy() {
			idle = -1
		}
	}
}

// finish stores all that was written before the command ended, without waiting for children
// that still hold the pipes.
func (c *capture) finish() *wire.CommandOutcome {
	o := c.stop()
	go discard(c.stdout.pipe)
	go discard(c.stderr.pipe)
	return o
}

// stop is finish that hands the pipes back.
func (c *capture) stop() *wire.CommandOutcome {
	c.end()
	for _, pipe := range []*os.File{c.stdout.pipe, c.stderr.pipe} {
		_ = pipe.SetReadDeadline(time.Now())
	}
	<-c.pumped
	stdout, stderr := c.stdout.lastBytes(), c.stderr.lastBytes()
	return &wire.CommandOutcome{
		StdoutTail: stdout, StdoutOmitted: c.stdout.written - int64(len(stdout)), StdoutBytes: c.stdout.stored,
		StderrTail: stderr, StderrOmitted: c.stderr.written - int64(len(stderr)), StderrBytes: c.stderr.stored,
		Truncated: c.truncated,
	}
}

// discard lets such children write, where a full pipe would block them and a closed one kill them.
func discard(pipe *os.File) {
	_ = pipe.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, pipe)
	_ = pipe.Close()
}

var buffers = sync.Pool{New: func() any { return new([wire.UsualOutputData]byte) }}

func (s *stream) pump() {
	buffer := buffers.Get().(*[wire.UsualOutputData]byte)
	defer buffers.Put(buffer)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = buffer[:0:min(len(buffer), s.itemSize)]
	if stillOpen := s.follow(); stillOpen {
		s.drain()
	}
	s.flush(len(s.pending))
}

// follow passes on output until the pipe is closed or the command ends.
func (s *stream) follow() (stillOpen bool) {
	var flushed, deadline time.Time
	for {
		// finish cancels and then sets a deadline, so this order cannot miss both.
		_ = s.pipe.SetReadDeadline(deadline)
		if s.ended.Err() != nil {
			return true
		}
		_, err := s.read(wire.MaxOutputData)
		timedOut := errors.Is(err, os.ErrDeadlineExceeded)
		if err != nil && !timedOut {
			return false
		}
		if s.ended.Err() != nil {
			return true
		}
		if len(s.pending) == cap(s.pending) && len(s.pending) < s.itemSize {
			// Only a command that writes in bulk takes this much memory.
			defer cores.UseAll()()
			s.pending = append(make([]byte, 0, s.itemSize), s.pending...)
		}
		ready := wholeCharacters(s.pending)
		// A deadline can pass with the rest waiting, if the runner was not scheduled.
		if timedOut && ready == 0 && s.binary && process.Unread(s.pipe) == 0 {
			ready = len(s.pending)
		}
		if ready > 0 && (s.prompted.Swap(false) || timedOut || len(s.pending) == cap(s.pending) || time.Since(flushed) >= mergeWindow) {
			s.flush(ready)
			flushed, ready = time.Now(), 0
		}
		switch {
		case ready > 0:
			deadline = flushed.Add(mergeWindow)
		case len(s.pending) > 0 && s.binary:
			deadline = time.Now().Add(characterPatience)
		default:
			deadline = time.Time{}
		}
	}
}

// drain reads what is in the pipe now, and no more: a child may go on writing for ever.
func (s *stream) drain() {
	left := process.Unread(s.pipe)
	if s.isTerminal {
		// It cannot count what is on its way through the kernel.
		left = pty.MaxLeftover
	}
	for left > 0 && (!s.isTerminal || (pty.Master{File: s.pipe}).Readable()) {
		if len(s.pending) == cap(s.pending) {
			s.flush(wholeCharacters(s.pending))
		}
		// The deadline that finish sets may land after this; the next round clears it.
		_ = s.pipe.SetReadDeadline(time.Time{})
		n, err := s.read(left)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		left -= n
	}
}

func (s *stream) read(limit int) (int, error) {
	free := s.pending[len(s.pending):cap(s.pending)]
	s.mu.Unlock()
	n, err := s.pipe.Read(free[:min(limit, len(free))])
	s.mask.Hide(free[:n])
	s.mu.Lock()
	if n > 0 {
		s.flushOther()
	}
	// The other pump may have flushed this one meanwhile.
	s.pending = append(s.pending, free[:n]...)
	return n, err
}

// flushOther keeps the two streams in the order in which they were read.
func (s *stream) flushOther() {
	other := &s.stderr
	if s.isStderr {
		other = &s.stdout
	}
	if n := wholeCharacters(other.pending); n > 0 && s.switches < orderedSwitches {
		s.switches++
		other.flush(n)
	}
}

// flush passes on the first n pending bytes. It blocks while the outbox is full, and so in turn
// does the command.
func (s *stream) flush(n int) {
	s.remember(s.pending[:n])
	s.written, s.binary = s.written+int64(n), s.binary || !utf8.Valid(s.pending[:n])
	if data := s.admit(s.pending[:n]); len(data) > 0 {
		o := wire.Output{Stderr: s.isStderr, Offset: s.stored, Data: data}
		err := s.runner.journal.Output(s.ended, s.key, o)
		if errors.Is(err, context.Canceled) {
			err = s.runner.journal.LastOutput(s.runner.ctx, s.key, o)
		}
		if err == nil {
			s.stored += int64(len(data))
		} else {
			s.runner.log.Warn().Err(err).Str("key", s.key).Msg("cannot store output")
			s.allowance, s.truncated = 0, true
		}
	}
	s.pending = s.pending[:copy(s.pending, s.pending[n:])]
}

// admit returns as much of b as the output cap allows.
func (c *capture) admit(b []byte) []byte {
	if int64(len(b)) <= c.allowance {
		c.allowance -= int64(len(b))
		return b
	}
	b = b[:c.allowance]
	c.allowance, c.truncated = 0, true
	return b[:wholeCharacters(b)]
}

// remember keeps one byte more than a tail holds, to show whether the tail is a cut.
func (s *stream) remember(b []byte) {
	const keep = wire.MaxTail + 1
	s.tail = append(s.tail, b[max(0, len(b)-keep):]...)
	s.tail = s.tail[:copy(s.tail, s.tail[max(0, len(s.tail)-keep):])]
}

// lastBytes is the tail, which does not start in the middle of a character.
func (s *stream) lastBytes() []byte {
	if len(s.tail) <= wire.MaxTail {
		return s.tail
	}
	for skip := 1; skip <= utf8.UTFMax; skip++ {
		if utf8.RuneStart(s.tail[skip]) {
			return s.tail[skip:]
		}
	}
	return s.tail[1:]
}

// wholeCharacters returns the length of b without a UTF-8 character that it ends in the middle of.
func wholeCharacters(b []byte) int {
	for i := len(b) - 1; i >= max(0, len(b)-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(b[i]) && !utf8.FullRune(b[i:]) {
			return i
		}
	}
	return len(b)
}
