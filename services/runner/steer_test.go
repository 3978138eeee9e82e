package runner_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

func withOpenInput(line string) *wire.Exec {
	e := shell(line)
	e.StdinOpen = true
	return e
}

func onTerminal(line string) *wire.Exec {
	e := shell(line)
	e.TTY = &events.TTY{Rows: 30, Cols: 100}
	return e
}

func typed(target, text string) *wire.Steer {
	return &wire.Steer{Op: wire.SteerInput, Target: target, Data: []byte(text)}
}

func (s *sandbox) steer(steer *wire.Steer) *result {
	s.t.Helper()
	return s.wait(s.begin(wire.Work{Steer: steer}))
}

func (s *sandbox) closeInput(target string) {
	s.t.Helper()
	s.steer(&wire.Steer{Op: wire.SteerInput, Target: target, Close: true}).requireEnd(s.t, wire.OK, "")
}

func TestInputIsWrittenOnceAndInOrder(t *testing.T) {
	s := attached(t)
	e := withOpenInput("cat > got")
	first := strings.Repeat("0", 300<<10)
	e.Stdin = []byte(first)
	cat := s.begin(wire.Work{Exec: e})

	// A worker that dies before it has the outcome hands it over again.
	once := wire.Work{Key: newKey(), Steer: typed(cat, "a")}
	s.peek(s.begin(once))
	s.attach()
	s.wait(s.begin(once)).requireEnd(t, wire.OK, "")

	large := strings.Repeat("b", 3<<20)
	uploaded := wire.Work{Key: newKey(), Steer: &wire.Steer{Op: wire.SteerInput, Target: cat, Uploaded: true}}
	require.NoError(t, s.upload(uploaded.Key, []byte(large)))
	s.wait(s.begin(uploaded)).requireEnd(t, wire.OK, "")
	s.closeInput(cat)
	s.wait(cat).requireEnd(t, wire.OK, "")
	require.True(t, first+"a"+large == s.read("got"))
	require.Empty(t, s.staged())
	s.steer(typed(cat, "late")).requireEnd(t, wire.Failed, "already_finished")
}

func TestInputWithAnOffsetLeavesNoGapAndRepeatsNothing(t *testing.T) {
	s := attached(t)
	cat := s.begin(wire.Work{Exec: withOpenInput("cat; echo .; sleep 600")})
	for _, c := range []struct {
		offset int64
		text   string
		close  bool
		reason string
	}{
		{0, "abc", false, ""},
		{0, "ab", false, ""},
		{4, "e", false, "wrong_offset"},
		{1, "bcde", false, ""},
		{0, "ab", true, "wrong_offset"},
		{5, "f", true, ""},
		{3, "def", true, ""},
		{6, "g", false, "input_closed"},
	} {
		input := typed(cat, c.text)
		input.Offset, input.Close = &c.offset, c.close
		require.Equal(t, c.reason, s.steer(input).Reason, "%+v", c)
	}
	s.awaitOutput(cat, ".")
	require.Equal(t, "abcdef.\n", string(s.of(cat).stdout))
}

func TestInputThatIsNotReadHoldsUpNothingElse(t *testing.T) {
	s := attached(t)
	deaf, plenty := s.begin(wire.Work{Exec: withOpenInput("until [ -e go ]; do sleep 0.01; done; wc -c")}), strings.Repeat("x", 400<<10)
	stuck := s.begin(wire.Work{Steer: typed(deaf, plenty)})
	require.Equal(t, "hi\n", s.sh("echo hi"))
	require.NoError(t, s.Cancel(t.Context(), stuck))
	require.Contains(t, s.wait(stuck).requireEnd(t, wire.Cancelled, "").Message, "bytes of this input had been written")

	// Its offset lets it go on from where it was cut off.
	again := typed(deaf, plenty)
	again.Offset, again.Close = new(int64(0)), true
	resumed := s.begin(wire.Work{Steer: again})
	_, err := s.Freeze(t.Context())
	require.NoError(t, err)
	s.attach()
	s.sh("touch go")
	s.wait(resumed).requireEnd(t, wire.OK, "")
	require.Equal(t, fmt.Sprint(len(plenty)), strings.TrimSpace(string(s.wait(deaf).stdout)))

	// A child that keeps the pipe does not keep the input waiting.
	leaving := s.begin(wire.Work{Exec: withOpenInput("exec 3<&0; sleep 600 <&3 & until [ -e leave ]; do sleep 0.01; done")})
	stuck = s.begin(wire.Work{Steer: typed(leaving, plenty)})
	s.sh("touch leave")
	s.wait(stuck).requireEnd(t, wire.Failed, "already_finished")
}

func TestInputThatCannotBeTakenSaysWhy(t *testing.T) {
	s := attached(t)
	plain := s.spawn("sleep 600")
	require.Contains(t, s.steer(typed(plain, "a")).requireEnd(t, wire.Failed, "input_closed").Message, "stdinOpen")

	closing := s.begin(wire.Work{Exec: withOpenInput("exec <&-; echo closed; sleep 600")})
	s.awaitOutput(closing, "closed")
	s.steer(typed(closing, "a")).requireEnd(t, wire.Failed, "input_closed")
	s.steer(&wire.Steer{Op: wire.SteerInput, Target: closing, TTY: &events.TTY{Rows: 1, Cols: 1}}).requireEnd(t, wire.Failed, "unsupported")
}

func TestACommandOnATerminal(t *testing.T) {
	s := attached(t)
	key := s.begin(wire.Work{Exec: onTerminal(`echo $TERM $(stty size) >&2; cat > got; stty size; trap 'echo caught; exit 7' INT; echo ready; read line`)})
	s.awaitOutput(key, "xterm-256color 30 100\r\n")
	input := typed(key, "no newline")
	input.TTY, input.Close = &events.TTY{Rows: 41, Cols: 121}, true
	s.steer(input).requireEnd(t, wire.OK, "")
	s.awaitOutput(key, "41 121\r\nready")
	require.Equal(t, "no newline", s.read("got"))
	s.steer(typed(key, "\x03"))
	ended := s.wait(key)
	require.Contains(t, string(ended.stdout), "caught")
	require.Equal(t, 7, *ended.Command.ExitCode)
	require.Empty(t, ended.stderr)

	require.Equal(t, 50000, strings.Count(string(s.exec(onTerminal("seq 50000")).stdout), "\r\n"), "what it wrote last is kept")
	s.exec(onTerminal("trap '' HUP; sleep 600 & echo done")).requireEnd(t, wire.OK, "")
}

func TestASignalReachesTheProcessGroup(t *testing.T) {
	s := attached(t)
	key := s.spawn("sh -c 'echo $$ >> pids; exec sleep 600' | cat")
	child := s.pids(1)[0]
	s.steer(&wire.Steer{Op: wire.SteerSignal, Target: key, Signal: "SIGINT"}).requireEnd(t, wire.OK, "")
	require.Equal(t, "SIGINT", s.wait(key).requireEnd(t, wire.Failed, "signal").Command.Signal)
	eventually(t, "the child has ended", func() bool { return !alive(child) })
	s.steer(&wire.Steer{Op: wire.SteerSignal, Target: key, Signal: "KILL"}).requireEnd(t, wire.Failed, "already_finished")
}

func TestTheTableHasRealPidsAndNoSecrets(t *testing.T) {
	const secret = "lwe_0123456789abcdefghijklmnop"
	s := attachedWith(t, wire.Setup{Secrets: []string{secret}, Servers: []wire.Server{{Name: "web", Argv: []string{"sleep", "600"}}}})
	line := "echo $$ >> pids; sleep 600 # " + secret
	key := s.begin(wire.Work{ID: "job", Source: "me", Exec: shell(line)})
	var listed []events.Process
	eventually(t, "both are listed", func() bool {
		listed = s.steer(&wire.Steer{Op: wire.SteerList, Source: "session"}).Table.Processes
		return len(listed) == 2
	})
	var names []string
	for _, p := range listed {
		names = append(names, p.Kind+" "+p.Source+" "+p.ID)
	}
	require.ElementsMatch(t, []string{"server session web", "command me job"}, names)

	own := s.steer(&wire.Steer{Op: wire.SteerList, Target: key}).Table.Processes
	require.Len(t, own, 1)
	require.Equal(t, s.pids(1)[0], own[0].PID)
	require.Contains(t, own[0].Command, "echo $$ >> pids")
	require.NotContains(t, fmt.Sprint(own), secret)
	require.NoError(t, s.Cancel(t.Context(), key))
	require.Equal(t, own[0].PID, s.wait(key).Command.PID)
	require.Len(t, s.steer(&wire.Steer{Op: wire.SteerList}).Table.Processes, 1)
}

func TestInputIsNoWayRoundThePolicy(t *testing.T) {
	s := attached(t)
	earlier := s.begin(wire.Work{Exec: withOpenInput("sh")})
	s.setup.Policy = policy.Policy{Exec: policy.Rule{Deny: []string{"touch"}}, Terminals: policy.Rule{Off: true}}
	s.attach()
	for _, w := range []wire.Work{
		{Exec: withOpenInput("sh")}, {Exec: withOpenInput("cat | env bash -s")}, {Exec: withOpenInput("touch f")}, {Exec: onTerminal("cat")},
		{Steer: typed(earlier, "touch f\n")},
	} {
		w.Key = newKey()
		requireFailure(t, "denied", s.Start(t.Context(), w))
	}
	cat := s.begin(wire.Work{Exec: withOpenInput("cat")})
	s.steer(typed(cat, "touch f\n")).requireEnd(t, wire.OK, "")
	s.steer(&wire.Steer{Op: wire.SteerSignal, Target: earlier, Signal: "TERM"}).requireEnd(t, wire.OK, "")
	require.NoFileExists(t, s.path("f"))
}
