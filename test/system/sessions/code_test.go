package sessions

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// The tests of Python, which need its kernel, are in test/interop.

func shellCode(code string) *events.CodeRun {
	return &events.CodeRun{Code: code, Interpreter: events.Interpreter{Language: events.LanguageBash}}
}

func TestAContextLastsUntilItsProcessesEnd(t *testing.T) {
	p := onShared(t)
	requireCount := func(want string, isNew bool) {
		t.Helper()
		result := p.OK(p.Send(shellCode("n=$((n+1)); printf $n")))
		require.Equal(t, []any{want, isNew}, []any{*result.Stdout, result.NewContext})
	}
	requireCount("1", true)

	timed := shellCode("sleep 600")
	timed.Timeout = duration(50 * time.Millisecond)
	p.requireResult(p.Send(timed), events.OutcomeTimeout, "")
	requireCount("2", false)

	frozen := p.Send(shellCode("echo waiting; sleep 600"))
	p.AwaitOutput(frozen, "waiting")
	p.doze(true)
	p.OK(p.Send(&events.Cancel{ID: frozen}))
	p.requireResult(frozen, events.OutcomeCancelled, "")
	requireCount("3", false)

	p.openDozing(time.Second, time.Hour)
	require.Equal(t, "idle", p.AwaitState(events.StateDozing).Reason)
	p.openIdling(time.Hour)
	requireCount("4", false)

	watch := p.Send(&events.FileWatch{})
	snapshot := p.OK(p.Send(&events.SnapshotCreate{})).Snapshot
	requireCount("5", false)
	require.Empty(t, p.Results(watch))
	p.OK(p.Send(&events.SnapshotRestore{Snapshot: snapshot}))
	p.requireResult(watch, events.OutcomeCancelled, "rolled_back")
	requireCount("1", true)

	p.OK(p.Send(&events.SessionSuspend{}))
	requireCount("1", true)
}

func TestCodeAndMovesHappenOnce(t *testing.T) {
	p := onShared(t)
	for range 2 {
		p.SendAs("code", shellCode("echo ran >> a"), nil)
		p.SendAs("mkdir", &events.FileMkdir{Path: "d/e"}, nil)
		p.SendAs("move", &events.FileMove{Path: "a", To: "d/e"}, nil)
		p.Run("echo later >> a")
	}
	require.Equal(t, "ran\nlater\nlater\n", p.Run("cat d/e/a a"))
	require.Empty(t, p.AwaitResults("mkdir", 2)[1].Reason)
	p.requireResult(p.Send(&events.FileMkdir{Path: "d"}), events.OutcomeOK, events.ReasonAlreadyExists)
	require.Equal(t, p.OK("move").Entry, p.OK(p.Send(&events.FileStat{Path: "d/e/a"})).Entry)
}

func TestAWatchSurvivesADozeAndEndsAtASuspend(t *testing.T) {
	p := onShared(t)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	write := &events.FileWrite{Path: "f", Content: events.NewContent([]byte("x"))}
	// Each change is the cue for the next.
	steps := []func(){
		func() { p.OK(p.Send(write)) },
		func() { p.doze(false); p.OK(p.Send(write)) },
		func() { p.OK(p.Send(&events.FileMkdir{Path: "d"})) },
		func() { p.Run(": > d/é") },
		func() { p.openIdling(time.Second) },
	}
	var seen []string
	var ended *client.ResultError
	for change, err := range p.client().Session(p.Address.Session).Watch(ctx, events.FileWatch{Recursive: true}) {
		if err != nil {
			require.ErrorAs(t, err, &ended)
			break
		}
		seen = append(seen, fmt.Sprint(change.Kind, " ", change.Path))
		require.Less(t, int(change.Index), len(steps), seen)
		steps[change.Index]()
	}
	require.Equal(t, []string{"ready ", "create f", "write f", "create d", "create d/é"}, seen)
	require.Equal(t, events.OutcomeCancelled, ended.Result.Outcome)
	require.Equal(t, "idle", p.AwaitState(events.StateSuspended).Reason)
}
