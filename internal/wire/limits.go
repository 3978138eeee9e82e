package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lullwake/lullwake/pkg/events"
)

// The limits on what a runner sends. Within them, an Outcome fits in an event of 900 KiB even
// if JSON takes six bytes to escape each of its own.
const (
	// MaxOutputData is the most in one Output.
	MaxOutputData = 496 << 10
	// UsualOutputData is the most that a runner puts there unless Hello allows more.
	UsualOutputData = 64 << 10
	// MaxTail is the most in each tail of a CommandOutcome.
	MaxTail = 16 << 10
	// MaxInline is the most in FileOutcome.Content.
	MaxInline = 128 << 10
	// MaxListing is the most that the [Entry.Cost] of a listing's entries may add up to.
	MaxListing = 768 << 10
	// MaxMessage is the longest message of an Outcome or a Failure.
	MaxMessage = 2 << 10
	// MaxRunning is the most work that a runner runs at once, besides what steers.
	MaxRunning = 100
	// MaxKnown is the most work that a journal holds.
	MaxKnown = 512
	// MaxOwner is the longest Hello.Owner.
	MaxOwner = 1 << 10
	// MaxGracePeriod is the longest Setup.GracePeriod. A pod's own must be a little longer.
	MaxGracePeriod = time.Minute
)

// The values of Outcome.Outcome.
const (
	OK        = "ok"
	Failed    = "failed"
	Timeout   = "timeout"
	Cancelled = "cancelled"
	Lost      = "lost"
)

const (
	digits = "0123456789"
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// spelled reports whether s is between shortest and longest bytes, all from alphabet.
func spelled(s, alphabet string, shortest, longest int) bool {
	return len(s) >= shortest && len(s) <= longest && strings.Trim(s, alphabet) == ""
}

func isHex(s string, length int) bool { return spelled(s, digits+"abcdef", length, length) }

func isKey(s string) bool  { return isHex(s, 32) }
func isCode(s string) bool { return spelled(s, lower+"_", 1, 40) }

// isChecksum takes an XXH64 or a SHA-256.
func isChecksum(s string) bool { return isHex(s, 16) || isHex(s, 64) }

// clip makes a message valid UTF-8 of at most MaxMessage bytes. It cuts the middle, since a
// cause tends to come last, after a path of any length.
func clip(s string) string { return clipTo(s, MaxMessage) }

func clipTo(s string, size int) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) <= size {
		return s
	}
	keep := size/2 - 2
	return strings.ToValidUTF8(s[:keep]+"…"+s[len(s)-keep:], "")
}

// Cost is an upper bound on the bytes that e takes in a JSON event, which also holds its name.
func (e Entry) Cost() int {
	const otherFields = 175
	return otherFields + escapedSize(e.Path) + escapedSize(path.Base(e.Path)) + escapedSize(e.Target) + escapedSize(e.Owner) + escapedSize(e.Group) + pairsSize(e.Attributes)
}

func pairsSize(pairs map[string]string) (size int) {
	for name, value := range pairs {
		size += len(`"attributes":{"":""},`) + escapedSize(name) + escapedSize(value)
	}
	return size
}

func escapedSize(s string) (size int) {
	for _, r := range s {
		switch {
		case r > 0xFFFF:
			size += len(`\ud83d\ude00`)
		case r < ' ' || r > '~' || strings.ContainsRune(`"\<>&`, r):
			size += len(`\u0000`)
		default:
			size++
		}
	}
	return size
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

func (w *Work) validate() error {
	var fault string
	switch {
	case w == nil || count(w.Exec != nil, w.File != nil, w.Turn != nil, w.Capture != nil, w.Restore != nil, w.Steer != nil, w.Code != nil) != 1:
		fault = "work must be of exactly one kind"
	case !isKey(w.Key):
		fault = "a key must be 32 lower-case hex digits"
	case w.Exec != nil && len(w.Exec.Argv) == 0:
		fault = "the command is empty"
	case w.Turn != nil && len(w.Turn.Event) == 0:
		fault = "the turn has no event"
	case w.Exec != nil && (w.Exec.Timeout < 0 || w.Exec.MaxOutput < 0), w.Turn != nil && (w.Turn.Timeout < 0 || w.Turn.MaxOutput < 0):
		fault = "the timeout and the output cap must not be negative"
	case w.Code != nil && !w.Code.valid():
		fault = "code needs a known language, and limits that are not negative"
	case w.File != nil && (w.File.Offset < 0 || w.File.MaxSize < 0 || w.File.Length != nil && *w.File.Length < 0):
		fault = "the offset, the length and the size limit must not be negative"
	default:
		return nil
	}
	return &Failure{Reason: "invalid_work", Message: fault}
}

func (w *Welcome) validate() error {
	switch {
	case w == nil:
		return errors.New("no welcome")
	case !spelled(w.Journal, digits+lower+upper+"-_", 1, 64):
		return fmt.Errorf("the journal id %.80q", w.Journal)
	case !spelled(w.Process, digits+lower+upper+"-_", 0, 64):
		return fmt.Errorf("the process id %.80q", w.Process)
	case len(w.Known) > MaxKnown:
		return fmt.Errorf("%d known keys", len(w.Known))
	case slices.ContainsFunc(w.Known, func(key string) bool { return !isKey(key) }):
		return errors.New("a malformed known key")
	}
	return nil
}

// Validate reports how r breaks the protocol's limits, if it does.
func (r OutboxItem) Validate() error {
	switch {
	case !isKey(r.Key) && (r.Key != "" || r.Event == nil):
		return fmt.Errorf("the key %.40q", r.Key)
	case count(r.Output != nil, r.Outcome != nil, r.Event != nil, r.Change != nil) != 1:
		return errors.New("an item that is not one of output, an outcome, an event and a change")
	case r.Change != nil:
		return validateChange(r.Change)
	case r.Event != nil && (len(r.Event) == 0 || len(r.Event) > MaxEvent):
		return fmt.Errorf("an event of %d bytes", len(r.Event))
	case r.Event != nil:
		return nil
	case r.Outcome != nil:
		return r.Outcome.validate()
	case len(r.Output.Data) == 0 || len(r.Output.Data) > MaxOutputData:
		return fmt.Errorf("output of %d bytes", len(r.Output.Data))
	case r.Output.Offset < 0 || r.Output.Offset > math.MaxInt64-MaxOutputData:
		return fmt.Errorf("output at offset %d", r.Output.Offset)
	}
	return nil
}

func (o *Outcome) validate() error {
	switch {
	case !slices.Contains([]string{OK, Failed, Timeout, Cancelled, Lost}, o.Outcome):
		return fmt.Errorf("the outcome %.40q", o.Outcome)
	case o.Reason != "" && !isCode(o.Reason):
		return fmt.Errorf("the reason %.40q", o.Reason)
	case len(o.Message) > MaxMessage:
		return fmt.Errorf("a message of %d bytes", len(o.Message))
	case count(o.Command != nil, o.File != nil, o.Reply != nil, o.Table != nil) > 1:
		return errors.New("an outcome of more than one of a command, a file, a reply and a table")
	case o.Code != nil && o.Command == nil:
		return errors.New("an outcome of code without its output")
	case o.Code != nil:
		return cmp.Or(o.Command.validate(), o.Code.validate())
	case o.Table != nil:
		return o.Table.validate()
	case o.Reply != nil:
		return CheckReply(o.Reply)
	case o.Command != nil:
		return o.Command.validate()
	case o.File != nil && o.Outcome != OK:
		return errors.New("a file in an outcome that is not ok")
	case o.File != nil:
		return o.File.validate()
	}
	return nil
}

func (c *CommandOutcome) validate() error {
	switch {
	case c.ExitCode != nil && (*c.ExitCode < 0 || *c.ExitCode > 255):
		return fmt.Errorf("the exit code %d", *c.ExitCode)
	case !spelled(c.Signal, upper+digits, 0, 16):
		return fmt.Errorf("the signal %.40q", c.Signal)
	case len(c.StdoutTail) > MaxTail || len(c.StderrTail) > MaxTail:
		return fmt.Errorf("tails of %d and %d bytes", len(c.StdoutTail), len(c.StderrTail))
	case min(c.StdoutBytes, c.StderrBytes, c.StdoutOmitted, c.StderrOmitted, int64(c.PID)) < 0 || c.Duration < 0:
		return errors.New("a negative count or duration")
	}
	return nil
}

func (f *FileOutcome) validate() error {
	switch {
	case f.Size < 0 || f.Mode > 0o7777:
		return fmt.Errorf("a file of size %d and mode %#o", f.Size, f.Mode)
	case len(f.Content) > MaxInline:
		return fmt.Errorf("content of %d bytes", len(f.Content))
	case len(f.Content) > 0 && f.Download, len(f.Entries) > 0 && (len(f.Content) > 0 || f.Download):
		return errors.New("more than one of content, a download and a listing")
	case f.Entry != nil && len(f.Content) > 0:
		return errors.New("both an entry and content")
	}
	cost := 0
	if f.Entry != nil {
		if err := f.Entry.validateAbsolute(); err != nil {
			return err
		}
		cost = f.Entry.Cost()
	}
	for _, e := range f.Entries {
		if !isInside(e.Path) {
			return fmt.Errorf("an entry with the path %.80q", e.Path)
		}
		if err := e.validate(); err != nil {
			return err
		}
		if cost += e.Cost(); cost > MaxListing {
			return fmt.Errorf("a listing of more than %d bytes", MaxListing)
		}
	}
	return nil
}

// isInside reports whether a relative path is clean, and leads below its folder.
func isInside(relative string) bool {
	for name := range strings.SplitSeq(relative, "/") {
		if name == "" || name == "." || name == ".." || strings.ContainsRune(name, 0) {
			return false
		}
	}
	return true
}

func (e Entry) validateAbsolute() error {
	switch {
	case e.Cost() > MaxListing:
		return errors.New("an entry that is too long")
	case e.Path != "/" && (!path.IsAbs(e.Path) || !isInside(e.Path[1:])):
		return fmt.Errorf("an entry with the path %.80q", e.Path)
	}
	return e.validate()
}

func (e Entry) validate() error {
	switch {
	case !slices.Contains([]string{"file", "dir", "symlink", "other"}, e.Type):
		return fmt.Errorf("an entry of type %.40q", e.Type)
	case e.Size < 0 || e.Mode > 0o7777:
		return fmt.Errorf("an entry of size %d and mode %#o", e.Size, e.Mode)
	case !fitsRFC3339(e.Modified):
		return errors.New("an entry with a time that RFC 3339 cannot express")
	}
	return nil
}

func fitsRFC3339(t time.Time) bool {
	_, zone := t.Zone()
	year := t.UTC().Year()
	return year >= 0 && year <= 9999 && (time.Duration(zone)*time.Second).Abs() < 24*time.Hour
}

const (
	// MaxEvent is the most in OutboxItem.Event, whatever Setup.MaxEventSize says.
	MaxEvent = 768 << 10
	// MaxReply is the most in Outcome.Reply, once JSON has escaped all that it may.
	MaxReply = 512 << 10
)

// CheckReply says why a result could not carry reply, if it could not.
func CheckReply(reply []byte) error {
	escaped, err := json.Marshal(json.RawMessage(reply))
	if err != nil {
		return errors.New("a reply that is not JSON")
	}
	if size := max(len(reply), len(escaped)); size > MaxReply {
		return fmt.Errorf("a reply of %d bytes as JSON, where the limit is %d", size, MaxReply)
	}
	// The codec is stricter than package json, and has a limit on depth.
	result, err := events.NewAnswer(events.Address{Tenant: "t", Session: "s"}, "id", events.TypeResult, time.Time{}, nil, events.Result{Reply: reply})
	if err == nil {
		_, err = events.Encode(result)
	}
	if err != nil || !utf8.Valid(reply) {
		return errors.New("a reply that an event cannot hold")
	}
	return nil
}

func (s *Setup) validate() error {
	if h := s.Harness; h != nil {
		switch {
		case h.Kind == HarnessCommand && len(h.Argv) > 0:
		case h.Kind == HarnessHTTP && h.Port > 0 && h.Port <= math.MaxUint16 && strings.HasPrefix(h.Path, "/") && h.ReadyTimeout > 0:
		default:
			return fmt.Errorf("the harness of kind %.40q is incomplete", h.Kind)
		}
	}
	for _, server := range s.Servers {
		// The name goes into that of a file.
		if !spelled(server.Name, digits+lower+upper+"-_", 1, 128) || len(server.Argv) == 0 {
			return fmt.Errorf("the server %.140q needs a plain name and a command", server.Name)
		}
	}
	if s.MaxEventSize < 0 || s.EventRate < 0 {
		return errors.New("the limits on events must not be negative")
	}
	return s.Policy.Validate()
}
