package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lullwake/lullwake/pkg/events"
)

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
