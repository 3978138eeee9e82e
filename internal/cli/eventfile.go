package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/lullwake/lullwake/internal/textfile"
	"github.com/lullwake/lullwake/pkg/events"
)

// maxEventFile bounds the input of send, all of which is checked before any is sent.
const maxEventFile = 256 << 20

var errTrailingComma = errors.New("JSON allows no comma before a closing bracket")

// A lineEvent is a valid event and the line of its file on which it starts.
type lineEvent struct {
	line    int
	event   event.Event
	encoded json.RawMessage
	digest  string
}

// An eventScanner reads a run of events and arrays of events.
type eventScanner struct {
	rest  []byte
	line  int
	batch []lineEvent
	// seen holds the first use of each source and id.
	seen map[[2]string]lineEvent
	// defaults gives the source and id of an event that lacks them.
	defaults func() (source, id string)
}

func freshName() (string, string) { return source, uuid.NewString() }

func readEvents(r io.Reader, defaults func() (source, id string)) ([]lineEvent, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	s := eventScanner{rest: text, line: 1, seen: map[[2]string]lineEvent{}, defaults: defaults}
	if s.skipSpace(); len(s.rest) == 0 {
		return nil, errors.New("there are no events in it")
	}
	for ; len(s.rest) > 0; s.skipSpace() {
		read := s.readEvent
		if s.accept('[') {
			read = s.readArray
		}
		if err := read(); err != nil {
			return nil, fmt.Errorf("line %d: %w", s.line, err)
		}
	}
	return s.batch, nil
}

// readText returns UTF-8 with line feeds.
func readText(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(textfile.Reader(r), maxEventFile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxEventFile {
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxEventFile>>20)
	}
	// JSON has no raw carriage return inside a string.
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d: the text is not UTF-8, or UTF-16 with a byte-order mark; save it as UTF-8", number)
		}
	}
	return text, nil
}

func (s *eventScanner) advance(n int) {
	s.line += bytes.Count(s.rest[:n], []byte("\n"))
	s.rest = s.rest[n:]
}

// skipSpace also skips the byte-order marks that joining files leaves between events.
func (s *eventScanner) skipSpace() {
	s.advance(len(s.rest) - len(bytes.TrimLeft(s.rest, " \t\n\ufeff")))
}

func (s *eventScanner) accept(c byte) bool {
	if s.skipSpace(); len(s.rest) == 0 || s.rest[0] != c {
		return false
	}
	s.advance(1)
	return true
}

func (s *eventScanner) readArray() error {
	for first := true; !s.accept(']'); first = false {
		if !first && !s.accept(',') {
			return fmt.Errorf("expected , or ] after an event in the array, found %s", s.found())
		}
		if s.accept(']') {
			return errTrailingComma
		}
		if err := s.readEvent(); err != nil {
			return err
		}
	}
	return nil
}

func (s *eventScanner) found() string {
	if len(s.rest) == 0 {
		return "the end of the input"
	}
	line, _, _ := bytes.Cut(s.rest, []byte("\n"))
	return fmt.Sprintf("%.20q", line)
}

func (s *eventScanner) readEvent() error {
	if !bytes.HasPrefix(s.rest, []byte("{")) {
		return fmt.Errorf("expected an event, which is a JSON object, found %s", s.found())
	}
	var object json.RawMessage
	if err := json.NewDecoder(bytes.NewReader(s.rest)).Decode(&object); err != nil {
		syntax, ok := errors.AsType[*json.SyntaxError](err)
		if !ok {
			return errors.New("the input ends inside the event that starts here")
		}
		start, before := s.line, bytes.TrimSpace(s.rest[:syntax.Offset-1])
		s.advance(int(syntax.Offset) - 1)
		if bytes.HasSuffix(before, []byte(",")) && (s.rest[0] == '}' || s.rest[0] == ']') {
			return errTrailingComma
		}
		if err = fmt.Errorf("invalid JSON at %s: %w", s.found(), err); s.line != start {
			err = fmt.Errorf("%w, in the event that starts on line %d", err, start)
		}
		return err
	}
	if err := s.add(object); err != nil {
		return err
	}
	s.advance(len(object))
	return nil
}

func (s *eventScanner) add(object []byte) error {
	e, err := events.Decode(nil, s.withDefaults(object))
	if err != nil {
		return err
	}
	input := events.Parse(e)
	if input.Refusal != nil {
		return input.Refusal
	}
	name, read := [2]string{e.Source(), e.ID()}, lineEvent{line: s.line, event: e, digest: input.Cause.Digest}
	if first, ok := s.seen[name]; !ok {
		s.seen[name] = read
	} else if first.digest != read.digest {
		return fmt.Errorf("id %q is that of a different event on line %d", e.ID(), first.line)
	}
	read.encoded, err = events.Encode(e)
	s.batch = append(s.batch, read)
	return err
}

// withDefaults fills in attributes that are missing or null. It copies member by member, not
// through a map, so that the codec still sees a name that is given twice.
func (s *eventScanner) withDefaults(object []byte) []byte {
	source, id := s.defaults()
	defaults := map[string]string{"specversion": event.CloudEventsVersionV1, "source": source, "id": id}
	var members [][]byte
	decoder := jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_, _ = decoder.ReadToken() // No read fails: the syntax has been checked.
	for decoder.PeekKind() == '"' {
		quoted, _ := decoder.ReadValue()
		value, _ := decoder.ReadValue()
		if name, _ := jsontext.AppendUnquote(nil, quoted); defaults[string(name)] != "" {
			if value.Kind() == 'n' {
				continue
			}
			delete(defaults, string(name))
		}
		members = append(members, fmt.Appendf(nil, "%s:%s", quoted, value))
	}
	for name, value := range defaults {
		quoted, _ := json.Marshal(value) // A string always encodes.
		members = append(members, fmt.Appendf(nil, "%q:%s", name, quoted))
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
}
