package harness

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

// Answer is an event that a session emitted. The field for its type holds its data.
type Answer struct {
	// Sequence is its place in the output stream.
	Sequence uint64
	Event    event.Event
	Cause    events.Cause

	State  *events.StateChange
	Output *events.Output
	Result *events.Result
}

func (a *Answer) decode() error {
	switch a.Event.Type() {
	case events.TypeState:
		return a.Event.DataAs(&a.State)
	case events.TypeOutput:
		return a.Event.DataAs(&a.Output)
	case events.TypeResult:
		return a.Event.DataAs(&a.Result)
	}
	return nil
}

func (a Answer) String() string {
	return fmt.Sprintf("%s %s %s %.300s", a.Event.Time().Format("15:04:05.000"),
		strings.TrimPrefix(a.Event.Type(), events.TypePrefix), a.Cause.ID, a.Event.Data())
}

// Await waits until done, or fails the test showing what the session has emitted.
func (s *Session) Await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			s.t.Fatalf("waited %s for %s; %s", Patience, what, s.history())
		}
	}
}

func (s *Session) history() string {
	answers := s.Answers()
	text := fmt.Sprintf("%s has emitted %d events, ending with:", s.Address, len(answers))
	for _, answer := range answers[max(0, len(answers)-30):] {
		text += "\n  " + answer.String()
	}
	return text
}

// Results returns each result published so far for the event with this id.
func (s *Session) Results(id string) []events.Result {
	s.t.Helper()
	var results []events.Result
	for _, answer := range s.Answers() {
		if answer.Result != nil && answer.Cause.ID == id {
			results = append(results, *answer.Result)
		}
	}
	return results
}

// AwaitResults waits for at least n results for the event with this id.
func (s *Session) AwaitResults(id string, n int) (results []events.Result) {
	s.t.Helper()
	s.Await(fmt.Sprintf("result %d of %s", n, id), func() bool {
		results = s.Results(id)
		return len(results) >= n
	})
	return results
}

// Result waits for the first result for the event with this id.
func (s *Session) Result(id string) events.Result {
	s.t.Helper()
	return s.AwaitResults(id, 1)[0]
}

// OK is Result for an event that must succeed.
func (s *Session) OK(id string) events.Result {
	s.t.Helper()
	result := s.Result(id)
	if result.Outcome != events.OutcomeOK {
		s.t.Fatalf("%s ended as %s (%s %s); %s", id, result.Outcome, result.Reason, result.Message, s.history())
	}
	return result
}

// States returns the changes of state so far.
func (s *Session) States() []events.StateChange {
	s.t.Helper()
	var states []events.StateChange
	for _, answer := range s.Answers() {
		if answer.State != nil {
			states = append(states, *answer.State)
		}
	}
	return states
}

// AwaitState waits for a change to state that comes after the one that AwaitState last returned.
func (s *Session) AwaitState(state events.State) (change events.StateChange) {
	s.t.Helper()
	s.Await("the state "+string(state), func() bool {
		later := s.States()[s.statesPassed:]
		i := slices.IndexFunc(later, func(c events.StateChange) bool { return c.State == state })
		if i >= 0 {
			change, s.statesPassed = later[i], s.statesPassed+i+1
		}
		return i >= 0
	})
	return change
}

// Output returns the exact bytes that a command has written so far, which is all of them once
// it has a result. It fails the test on a gap, on bytes that changed, or on output after the result.
func (s *Session) Output(id string, stream events.Stream) []byte {
	s.t.Helper()
	output, ended := []byte{}, false
	for _, answer := range s.Answers() {
		if answer.Cause.ID != id {
			continue
		}
		ended = ended || answer.Result != nil && answer.Result.Outcome != events.OutcomeRejected
		if answer.Output == nil || answer.Output.Stream != stream {
			continue
		}
		offset, chunk := int(answer.Output.Offset), answer.Output.Bytes()
		require.LessOrEqual(s.t, offset, len(output), "a gap in the %s of %s", stream, id)
		known := min(len(output)-offset, len(chunk))
		require.Equal(s.t, string(output[offset:offset+known]), string(chunk[:known]), "the %s of %s changed at %d", stream, id, offset)
		require.False(s.t, ended && known < len(chunk), "%s of %s came after its result", stream, id)
		output = append(output, chunk[known:]...)
	}
	return output
}

// AwaitOutput waits until a command's standard output contains text.
func (s *Session) AwaitOutput(id, text string) {
	s.t.Helper()
	s.Await(fmt.Sprintf("%q from %s", text, id), func() bool {
		return strings.Contains(string(s.Output(id, events.Stdout)), text)
	})
}
