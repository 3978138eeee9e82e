package sessions

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestACommandHasAUserAndATemporaryFolder(t *testing.T) {
	p := onShared(t)
	name := p.Run("whoami")
	assert.Equal(t, name+name, p.Run(`echo "$USER"; echo "$LOGNAME"`))
	assert.Equal(t, "0022\n", p.Run(`id -gn >/dev/null && test -x "$SHELL" && test -w "$TMPDIR" && umask`))
	if harness.OnKubernetes {
		assert.Equal(t, "sandbox\n", name)
		p.Run(`[ ~sandbox = "$HOME" ] && [ "$(stat -c %d "$TMPDIR")" = "$(stat -c %d "$HOME")" ]`)
	}
}

func TestALongHeredocRuns(t *testing.T) {
	p := onShared(t)
	assert.Equal(t, "144000", strings.TrimSpace(p.Run("wc -c <<'END'\n"+strings.Repeat("it's $HOME.\n", 12000)+"END")))
}

func TestAResultSaysWhatItsTailLeavesOut(t *testing.T) {
	p := onShared(t)
	result := p.OK(p.Exec("head -c 102400 /dev/zero; echo whole >&2"))
	assert.Equal(t, []any{true, false}, []any{*result.Truncated, result.Capped})
	assert.Equal(t, []int64{102400 - 16<<10, 0}, []int64{result.StdoutOmitted, result.StderrOmitted})
	assert.False(t, *p.OK(p.Exec("head -c 16384 /dev/zero")).Truncated)
}

func TestProcessesMayFinishAtASuspend(t *testing.T) {
	p := onShared(t)
	p.Run(`echo 'trap "sleep $2; echo $1 >> saved; exit" TERM; sleep 600 & touch $1; wait' > slow`)
	p.Run("sh slow stray 1 >/dev/null 2>&1 &")
	// That is longer than a cancel allows.
	p.Send(&events.Exec{Command: shell("exec sh slow background 2.2"), Background: true, KeepAwake: new(false)})
	p.Run("until [ -e stray ] && [ -e background ]; do sleep 0.05; done")
	p.OK(p.Send(&events.SessionSuspend{}))
	p.AwaitState(events.StateSuspended)
	assert.Equal(t, "background\nstray\n", p.Run("touch saved; sort saved"))
}

func TestATerminalBehavesAsOverSSH(t *testing.T) {
	v := visiting(t)
	v.Run("mkdir sub")
	w := v.terminal(client.TerminalOptions{Cwd: "~/sub", Command: shell(`echo "in ${PWD##*/}"; read -r line; printf %s "$line" > ../line`)})
	w.await("in sub")
	w.typeIn("a日\x7fb\n")
	require.NoError(t, w.end())
	assert.Equal(t, "ab", v.Run("cat line"), "erasing takes a whole character")

	w = v.terminal(client.TerminalOptions{})
	w.typeIn("sh -c 'echo st\"\"arted; exec sleep 600'\n")
	w.await("started")
	w.typeIn("\x1a")
	w.await("Stopped")
	w.typeIn("kill -9 %1; exit 7\nexit 7\n")
	require.NoError(t, w.end())
	code, _ := w.ExitCode()
	assert.Equal(t, 7, code)
}
