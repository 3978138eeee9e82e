//go:build upgrade

package upgrade

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// once leaves a mark of each time that it runs.
var once = &events.Exec{Command: events.Command{Line: "echo ran | tee -a count; exit 3"}}

// veteran is a session that the released services opened.
type veteran struct {
	*harness.Session
	t       *testing.T
	client  *client.Session
	profile map[string]string
}

func TestSessionsOfTheReleaseCarryOn(t *testing.T) {
	stack, upgrade := startReleased(t)
	ctx, cancel := context.WithTimeout(t.Context(), 4*harness.Patience)
	defer cancel()
	c, err := client.Connect(stack.NATSURL, "default")
	require.NoError(t, err)
	defer c.Close()
	open := func(name, profile string) veteran {
		s := veteran{stack.Session(t, name), t, c.Session(name), map[string]string{"profile": profile}}
		s.SendAs("once", once, s.profile)
		return s
	}
	asleep, alarmed, closed := open("asleep", "default"), open("alarmed", "default"), open("closed", "default")
	awake, working, typing := open("awake", "default"), open("working", "default"), open("typing", "default")
	blocked, ephemeral := open("blocked", "default"), open("ephemeral", "ephemeral")

	asleep.OK(asleep.Send(&events.SessionSuspend{}))
	alarmed.OK(alarmed.Send(&events.SessionSuspend{}))
	closed.OK(closed.Send(&events.SessionClose{}))
	awake.Result("once")
	ephemeral.Result("once")
	// The long command ends when the gate is cancelled, which overtakes the queue.
	gate := working.Send(&events.Exec{Command: events.Command{Line: "echo $$ > gate; exec sleep 600"}, Background: true})
	long := working.Exec(`echo begun; until [ -s gate ]; do sleep 0.1; done; while kill -0 $(cat gate); do sleep 0.1; done; seq 50000`)
	working.AwaitOutput(long, "begun")
	blocker := blocked.Exec("echo begun; sleep 600")
	blocked.AwaitOutput(blocker, "begun")
	typing.Result("once")
	// A shell at its prompt makes no traffic.
	terminal, err := typing.client.Terminal(ctx, client.TerminalOptions{})
	require.NoError(t, err)
	defer terminal.Close()
	screen := make(chan string, 1)
	go func() {
		shown, err := io.ReadAll(terminal)
		screen <- fmt.Sprint(string(shown), err)
	}()
	typing.Run("sleep 1") // The terminal is no longer the last thing to have been used.
	typing.Await("it to be idle", func() bool { return typing.state().State == events.StateIdle })
	alarmed.OK(alarmed.Send(&events.SessionWake{After: new(events.Duration(10 * time.Second))}))

	upgrade()

	// Running work ends on the old runner, and what waits behind it gets the new one.
	queued := blocked.sendLargeInput()
	blocked.OK(blocked.Send(&events.Cancel{ID: blocker, Source: harness.Source}))
	blocked.OK(queued)
	assert.Equal(t, events.OutcomeCancelled, blocked.Result(blocker).Outcome)
	working.OK(working.Send(&events.Cancel{ID: gate, Source: harness.Source}))
	working.OK(long)
	numbers := bytes.NewBufferString("begun\n")
	for n := range 50000 {
		fmt.Fprintln(numbers, n+1)
	}
	assert.True(t, bytes.Equal(numbers.Bytes(), working.Output(long, events.Stdout)), "the output is not whole")
	working.Result(gate)
	assert.Len(t, working.Results(long), 1)

	// These two wake, or are replaced, with no event.
	alarmed.AwaitState(events.StateSuspended)
	alarmed.AwaitState(events.StateResuming)
	assert.Equal(t, "runner_upgrade", awake.AwaitState(events.StateSuspending).Reason)

	// A new pod would cost these two their files or their terminal, so they keep the old runner, which says what it cannot do.
	for _, s := range []veteran{ephemeral, typing} {
		assert.Equal(t, "unsupported", s.Result(s.sendLargeInput()).Reason, s.Address)
		for _, request := range []events.Request{&events.Exec{Command: events.Command{Line: "cat"}, StdinOpen: true}, &events.ProcessList{}, &events.SnapshotCreate{}} {
			refusal := s.Result(s.Send(request))
			assert.Equal(t, events.OutcomeRejected, refusal.Outcome, s.Address)
			assert.Contains(t, refusal.Message, "runner is too old", s.Address)
		}
	}
	ephemeral.requireKept(1)
	_, err = io.WriteString(terminal, "echo got $((6*7)); exit\n")
	require.NoError(t, err)
	assert.Contains(t, <-screen, "got 42")
	typing.OK(typing.Send(&events.SessionSuspend{}))

	for _, s := range []veteran{asleep, alarmed, awake, working, blocked, typing} {
		assert.Equal(t, "200000", strings.TrimSpace(*s.OK(s.sendLargeInput()).Stdout), s.Address)
		s.requireKept(2)
		s.OK(s.Send(&events.SessionSuspend{Depth: events.DepthDoze}))
		s.AwaitState(events.StateDozing)
		assert.Equal(t, "ran\n", s.Run("cat count"), s.Address)
		s.OK(s.Send(&events.SnapshotRestore{Snapshot: s.OK(s.Send(&events.SnapshotCreate{})).Snapshot}))
		assert.EqualValues(t, 2, s.state().Epoch, s.Address)
	}

	assert.Equal(t, events.ReasonSessionClosed, closed.Result(closed.Exec("true")).Reason)
	assert.Equal(t, events.StateClosed, closed.state().State)
}

// sendLargeInput sends a command whose input is too large for an event, which the released runner cannot take.
func (s veteran) sendLargeInput() (id string) {
	count := &events.Exec{Command: events.Command{Line: "wc -c"}}
	_, err := s.client.SetStdin(s.t.Context(), count, bytes.NewReader(make([]byte, 200000)))
	require.NoError(s.t, err)
	return s.Send(count)
}

// requireKept checks that the session has its files and its old results, and how many pods it has had.
func (s veteran) requireKept(pods uint64) {
	s.SendAs("once", once, s.profile)
	results := s.AwaitResults("once", 2)
	require.Equal(s.t, new(3), results[0].ExitCode, s.Address)
	require.Equal(s.t, results[0], results[1], s.Address)
	require.Equal(s.t, "ran\n", s.Run("cat count"), s.Address)
	require.Equal(s.t, pods, s.state().Epoch, s.Address)
}

func (s veteran) state() events.StateChange {
	states := s.States()
	return states[len(states)-1]
}
