package sessions

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// httpAgent is the harness of a profile whose sessions call installAgent.
const httpAgent = `harness: {kind: http, command: "until [ -e agent ]; do sleep 0.05; done; exec ./agent"}`

// sandboxProgram builds a program of testdata, once, so that it runs in any image.
func sandboxProgram(name string) func() ([]byte, error) {
	return sync.OnceValues(func() ([]byte, error) {
		dir, err := os.MkdirTemp("", "lullwake-"+name+"-")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", dir, "./testdata/"+name)
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%w: %s", err, output)
		}
		return os.ReadFile(filepath.Join(dir, name))
	})
}

var agentProgram = sandboxProgram("agent")

// withProfile runs the test in parallel, with a fresh session of a tenant that has only this profile.
func withProfile(t *testing.T, profile string) *probe {
	t.Parallel()
	stack := shared.Stack(t)
	address := events.Address{Tenant: stack.AddTenant(t, namespace, profile), Session: harness.UniqueName()}
	return closedWithTest(&probe{Session: harness.Probe(t, stack.Conn, address), t: t, stack: stack})
}

func (p *probe) installAgent() *probe {
	p.t.Helper()
	program, err := agentProgram()
	require.NoError(p.t, err)
	write := events.FileWrite{Path: "agent", Mode: new(events.Mode(0o755))}
	require.NoError(p.t, p.client().Session(p.Address.Session).WriteFile(p.t.Context(), write, bytes.NewReader(program)))
	return p
}

func (p *probe) prompt(data any) string {
	p.t.Helper()
	encoded, err := json.Marshal(data)
	require.NoError(p.t, err)
	return p.Send(&events.Prompt{Data: encoded})
}

// ask has the HTTP agent run a line, and answer with this status.
func (p *probe) ask(status int, line string) string {
	p.t.Helper()
	return p.prompt(map[string]any{"status": status, "run": line})
}

// awaitEmitted waits for an event of the agent's that belongs to the given work.
func (p *probe) awaitEmitted(cause string) harness.Answer {
	p.t.Helper()
	return p.answer("an event caused by "+cause, func(a harness.Answer) bool { return a.Cause.ID == cause && !isOwnType(a) })
}

func isOwnType(a harness.Answer) bool { return strings.HasPrefix(a.Event.Type(), events.TypePrefix) }

// emitted returns the ids of the events on the agent subject, a line each.
func (p *probe) emitted() string {
	var ids strings.Builder
	for _, a := range p.Answers() {
		if !isOwnType(a) {
			fmt.Fprintln(&ids, a.Event.ID())
		}
	}
	return ids.String()
}

func lines(each ...string) string { return strings.Join(each, "\n") + "\n" }

func (p *probe) agentEvent(eventType string) harness.Answer {
	p.t.Helper()
	return p.answer("an event of type "+eventType, func(a harness.Answer) bool { return a.Event.Type() == eventType })
}
