//go:build cluster

package link

import (
	"encoding/json"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/lullwake/lullwake/internal/direct"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func without(variable string) func(*harness.Template) {
	return func(template *harness.Template) {
		for i, container := range template.Spec.PodTemplate.Spec.Containers {
			template.Spec.PodTemplate.Spec.Containers[i].Env = slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == variable })
		}
	}
}

func (s session) client() *client.Session {
	c, err := client.Connect(s.rig.NATSURL, s.Tenant)
	require.NoError(s.rig.t, err)
	s.rig.t.Cleanup(c.Close)
	return c.Session(s.Address.Session)
}

// requireServes leaves a connection to a port open.
func (s session) requireServes() {
	t := s.rig.t
	s.Run("httpd -p 127.0.0.1:8080")
	conn, err := s.client().Dial(t.Context(), 8080)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, "GET /name HTTP/1.0\r\n\r\n")
	require.NoError(t, err)
	answer, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.True(t, strings.HasSuffix(string(answer), s.Address.Session+"\n"), "%s", answer)
}

func TestEachPodIsPairedOnceAndAnyWorkerReachesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.Start(t, goDirect))
	s := r.open("a")
	first := s.awaitPin(record.Pin{})
	s.requireServes()
	s.awaitNoExec()
	_, err := s.client().Dial(t.Context(), int(netip.MustParseAddrPort(first.Address).Port()))
	require.ErrorIs(t, err, client.ErrDenied)

	r.Worker.Kill()
	r.Worker.Start()
	s.requireWorks()
	require.True(t, first == s.awaitPin(record.Pin{}))

	s.OK(s.Send(&events.SessionSuspend{}))
	s.requireWorks()
	second := s.awaitPin(first)
	require.NotEqual(t, first.Secret, second.Secret)
	s.awaitNoExec()

	status, err := s.client().Status(t.Context())
	require.NoError(t, err)
	shown, err := json.Marshal([]any{status, s.States()})
	require.NoError(t, err)
	history, err := proto.Marshal(r.History(t, ring.WorkflowID(s.Address), ""))
	require.NoError(t, err)
	require.Contains(t, string(history), second.PodUID, "the control: its payloads can be searched")
	for where, text := range map[string]string{"status": string(shown), "history": string(history), "logs": r.Worker.Log() + r.Ingest.Log() + r.Watcher.Log()} {
		for _, key := range []string{first.Secret, first.Runner, second.Secret, second.Runner} {
			require.False(t, strings.Contains(text, key), "a pin is in the %s", where)
		}
	}
}

func TestARunnerThatRestartsIsPairedAgain(t *testing.T) {
	t.Parallel()
	s := newRig(t, shared.Stack(t)).open("a")
	before := s.awaitPin(record.Pin{})
	s.Result(s.Exec("kill 1; sleep 60"))
	s.requireWorks()
	require.Equal(t, before.PodUID, s.awaitPin(before).PodUID)
	s.awaitNoExec()
}

func TestAConnectionThatFallsSilentGivesWayToExec(t *testing.T) {
	t.Parallel()
	s := newRig(t, shared.Stack(t)).open("a")
	pin := s.awaitPin(record.Pin{})
	s.awaitNoExec()
	running := s.Exec("echo began >> runs; echo waiting; until test -e go; do sleep 0.1; done; cat runs")
	s.AwaitOutput(running, "waiting")

	s.rig.ip(s.network(), "rule", "add", "sport", strconv.Itoa(int(netip.MustParseAddrPort(pin.Address).Port())), "blackhole")
	s.Await("the pin to go", func() bool { return s.record().Pin == record.Pin{} })
	require.NotZero(t, s.execs())
	terminal, err := s.client().Terminal(t.Context(), client.TerminalOptions{Command: events.Command{Line: "touch go"}})
	require.NoError(t, err)
	defer terminal.Close()
	require.Equal(t, "waiting\nbegan\n", *s.OK(running).Stdout)
}

func TestATemplateWithNoPortUsesExec(t *testing.T) {
	t.Parallel()
	s := newRig(t, shared.Stack(t), without(direct.PortVariable)).open("a")
	s.requireServes()
	require.Zero(t, s.record().Pin)
	require.NotZero(t, s.execs())
}
