package session_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestEveryTypeHasAHandler(t *testing.T) {
	// A type that is not here needs no data.
	data := map[string]string{
		events.TypeExec: `{"command":"true"}`, events.TypeCancel: `{"id":"open"}`,
		events.TypeFileWrite: `{"path":"f","text":""}`, events.TypeFileEdit: `{"path":"f","old":"a","new":"b"}`,
		events.TypeSnapshotRestore: `{"snapshot":"base"}`, events.TypeFileRead: `{"path":"f"}`, events.TypeFileRemove: `{"path":"f"}`,
		events.TypeFileStat: `{"path":"f"}`, events.TypeFileMkdir: `{"path":"f"}`, events.TypeFileMove: `{"path":"f","to":"g"}`,
		events.TypeCodeRun: `{"code":"1"}`, events.TypeProcessInput: `{"id":"server"}`, events.TypeProcessSignal: `{"id":"server","signal":"HUP"}`,
	}
	for _, eventType := range events.Types() {
		t.Run(eventType, func(t *testing.T) {
			p := newPlayer(t)
			p.play("profiles {default: {harness: {kind: command, command: cat}}} & send open session.open {}")
			p.play(`send server exec {"command":"cat","stdinOpen":true,"background":true,"keepAwake":false}`)
			p.play("send a " + strconv.Quote(eventType) + " " + data[eventType])
			p.settle()
			require.Empty(t, p.violation)
			require.Contains(t, strings.Join(p.heard, "\n"), "result a: ok")
			require.Equal(t, events.TraitsOf(eventType).Work, p.sent[2].started, "whether the runner was given it")
		})
	}
}

// forgotten parses, and nothing carries it out.
type forgotten struct{ events.Request }

func (forgotten) Type() string { return events.TypePrefix + "forgotten" }

func TestATypeWithoutAHandlerIsRejected(t *testing.T) {
	for name, before := range map[string]string{
		"new": "run", "awake": "send open session.open {}", "asleep": "send open session.open {} & send suspend session.suspend {}",
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlayer(t)
			p.play(before)
			encoded, _ := compose("a session.wake {}")
			m := decode(encoded)
			m.Request = forgotten{m.Request}
			p.publish(false, m)
			heard := p.play("run")
			require.Contains(t, heard, "result a: rejected, unprocessable: this release has no handler for the type dev.lullwake.forgotten")
			require.NotContains(t, heard, "result a: ok")
		})
	}
}
