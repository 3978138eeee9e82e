package sessions

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func inputFor(id, content string) *events.ProcessInput {
	return &events.ProcessInput{ID: id, Content: text(content)}
}

func TestInputArrivesOnceAndInOrderThoughTheWorkerIsKilled(t *testing.T) {
	t.Parallel()
	const count = 300
	stack := harness.Start(t, quickRecovery)
	p := newProbe(t, stack)
	gate := p.block()
	cat := p.Send(&events.Exec{Command: shell("cat"), StdinOpen: true})
	// Each line is followed by a repeat of an earlier one.
	send := func(from, to int) {
		for line := from; line < to; line++ {
			for _, n := range []int{line, line / 2} {
				p.SendAs(fmt.Sprint("line-", n), inputFor(cat, fmt.Sprintln(n)), nil)
			}
		}
	}
	send(0, count*2/3)
	require.Empty(t, p.Results("line-0"), "it is held while its command is queued")

	p.Send(&events.Cancel{ID: gate})
	p.AwaitOutput(cat, "\n3\n")
	stack.Worker.Kill()
	send(count*2/3, count)
	p.Send(&events.ProcessInput{ID: cat, Close: true})
	stack.Worker.Start()
	p.OK(cat)
	require.Equal(t, numbers(count), string(p.Output(cat, events.Stdout)))
}

func TestAProgramThatDoesNotReadHoldsUpOnlyItsOwnInput(t *testing.T) {
	p := onShared(t)
	deaf := p.Send(&events.Exec{Command: shell("sleep 600"), StdinOpen: true, Background: true, KeepAwake: new(false)})
	var unread []string
	for range 3 {
		unread = append(unread, p.Send(inputFor(deaf, strings.Repeat("x", 200<<10))))
	}
	// These are more than the queue holds.
	for range 50 {
		p.Run("true")
	}
	require.Empty(t, p.Results(unread[0]))
	p.OK(p.Send(&events.SessionSuspend{}))
	p.requireResult(deaf, events.OutcomeCancelled, "")
	for _, id := range unread {
		require.NotEqual(t, events.OutcomeOK, p.Result(id).Outcome)
	}
	require.Empty(t, p.OK(p.Send(&events.ProcessList{})).Processes)
	require.Equal(t, events.StateSuspended, p.status().State)
}

func TestAFrozenCommandTakesInputAndSignals(t *testing.T) {
	p := onShared(t)
	id := p.Send(&events.Exec{Command: shell("trap 'echo hup; exit' HUP; echo $$; while read l; do echo got $l; done"), StdinOpen: true})
	queued := p.Send(&events.ProcessList{ID: id})
	listed := p.OK(queued).Processes
	require.Len(t, listed, 1)
	p.AwaitOutput(id, fmt.Sprintln(listed[0].PID))

	doze := &events.SessionSuspend{Depth: events.DepthDoze, Force: true}
	p.OK(p.Send(doze))
	p.OK(p.Send(inputFor(id, "a\n")))
	p.AwaitOutput(id, "got a\n")
	p.OK(p.Send(doze))
	p.OK(p.Send(&events.ProcessSignal{ID: id, Signal: "HUP"}))
	require.Equal(t, fmt.Sprintf("%d\ngot a\nhup\n", listed[0].PID), *p.Result(id).Stdout)
}

func TestWorkThatTakesNoTurnGoesBesideTheQueue(t *testing.T) {
	p := onShared(t)
	build := p.Exec("echo step > log; echo building; until [ -e done ]; do sleep 0.05; done")
	queued := p.Exec("cat done")
	p.AwaitOutput(build, "building")
	now := new(false)
	require.Equal(t, new("step\n"), p.OK(p.Send(&events.FileRead{Path: "log", Queue: now})).Text)
	require.Equal(t, new("step\n"), p.OK(p.Send(&events.Exec{Command: shell("cat log"), Queue: now})).Stdout)
	require.Empty(t, p.Results(queued))
	p.OK(p.Send(&events.FileWrite{Path: "done", Content: text("yes"), Queue: now}))
	require.Equal(t, new("yes"), p.OK(queued).Stdout)
}

func TestADigestKeepsARequestFromAnotherCommandWithItsID(t *testing.T) {
	p := onShared(t)
	const digest = "of-another-event"
	running := p.block()
	queued := p.Exec("echo ran")
	for _, request := range []events.Request{
		&events.ProcessList{ID: running, Digest: digest},
		&events.ProcessSignal{ID: running, Digest: digest, Signal: "KILL"},
		&events.Cancel{ID: running, Digest: digest},
		&events.Cancel{ID: queued, Digest: digest},
	} {
		p.requireResult(p.Send(request), events.OutcomeFailed, events.ReasonIDReused)
	}
	require.Len(t, p.OK(p.Send(&events.ProcessList{ID: running})).Processes, 1)
	p.OK(p.Send(&events.Cancel{ID: running}))
	require.Equal(t, "ran\n", *p.OK(queued).Stdout)
}
