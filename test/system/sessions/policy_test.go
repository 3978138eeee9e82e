package sessions

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func (p *probe) requireDenied(request events.Request, rule string) {
	p.t.Helper()
	require.Contains(p.t, p.requireResult(p.Send(request), events.OutcomeRejected, events.ReasonDenied).Message, rule)
}

func text(content string) events.Content { return events.Content{Text: &content} }

func TestAToolPolicyJudgesCommandsAndPaths(t *testing.T) {
	p := withProfile(t, `
tools:
  exec: {allow: [echo, ls, ln -s, mkdir], deny: [ls -R]}
  read: {allow: [.], deny: ["**/*.pem"]}
  write: {allow: [src]}
`)
	p.Run("mkdir src && ln -s key.pem src/alias && ln -s .. src/up")
	p.requireDenied(&events.Exec{Command: shell("mkdir begun; rm -r src")}, `"rm -r src" is denied: it matches nothing in the profile's tools.exec.allow`)
	p.requireDenied(&events.Exec{Command: events.Command{Argv: []string{"ls", "-l", "-R"}}}, `"ls -R" in the profile's tools.exec.deny`)
	p.requireDenied(&events.Exec{Command: shell("echo a > outside")}, "cannot judge")
	p.requireDenied(&events.Exec{Command: shell("ls"), Env: map[string]string{"PATH": "src"}}, "PATH")

	_, err := p.client().Session(p.Address.Session).Terminal(t.Context(), client.TerminalOptions{})
	require.ErrorIs(t, err, client.ErrDenied, "a terminal would get round the rule for commands")

	p.OK(p.Send(&events.FileWrite{Path: "src/key.pem", Content: text("secret")}))
	p.OK(p.Send(&events.FileWrite{Path: "src/main", Content: text("code")}))
	require.Equal(t, new("code"), p.OK(p.Send(&events.FileRead{Path: "src/up/src/main"})).Text)
	p.requireDenied(&events.FileRead{Path: "src/alias"}, `"**/*.pem" in the profile's tools.read.deny`)
	p.requireDenied(&events.FileEdit{Path: "src/key.pem", Old: "secret", New: "known"}, "tools.read.deny")
	p.requireDenied(&events.FileList{Path: ".."}, "tools.read.allow")
	p.requireDenied(&events.FileWrite{Path: "src/up/outside", Content: text("a")}, "tools.write.allow")
	p.requireDenied(&events.FileRemove{Path: ".", Recursive: true}, "tools.write.allow")
	for _, entry := range p.OK(p.Send(&events.FileList{Path: "src"})).Entries {
		require.NotEqual(t, "key.pem", entry.Name)
	}

	// A denied event may be sent again, and is judged afresh.
	p.SendAs("again", &events.FileRead{Path: "src/alias"}, nil)
	p.requireResult("again", events.OutcomeRejected, events.ReasonDenied)
	p.Run("ln -s -f main src/alias")
	p.SendAs("again", &events.FileRead{Path: "src/alias"}, nil)
	require.Equal(t, new("code"), p.AwaitResults("again", 2)[1].Text)

	// The rules hold on the next pod too, and nothing that was denied has left a trace.
	p.OK(p.Send(&events.SessionSuspend{}))
	p.requireDenied(&events.FileRead{Path: "src/key.pem"}, "tools.read.deny")
	require.Equal(t, "src\n", p.Run("ls"))
}

func TestAPolicyThatDeniesEveryToolLeavesTurns(t *testing.T) {
	p := withProfile(t, lineAgent+"tools: {exec: deny, read: deny, write: deny, terminals: deny, ports: {deny: [1024-65535]}}")
	p.requireDenied(&events.Exec{Command: shell("true")}, "tools.exec")
	p.requireDenied(&events.FileList{Path: "."}, "tools.read")
	p.requireDenied(&events.FileWrite{Path: "small", Content: text("a")}, "tools.write")
	session := p.client().Session(p.Address.Session)
	require.ErrorContains(t, session.WriteFile(t.Context(), events.FileWrite{Path: "large"}, bytes.NewReader(make([]byte, 3<<20))), "tools.write")
	_, err := session.Terminal(t.Context(), client.TerminalOptions{})
	require.ErrorIs(t, err, client.ErrDenied)
	// Local sandboxes share the machine's loopback, so the port is one that the test holds.
	block, err := ports.Reserve(0)
	require.NoError(t, err)
	defer block.Close()
	_, err = session.Dial(t.Context(), block.Port(0))
	require.ErrorIs(t, err, client.ErrDenied)
	require.ErrorContains(t, err, "1024-65535")

	off := `{"off":true}`
	require.JSONEq(t, `{"exec":`+off+`,"read":`+off+`,"write":`+off+`,"terminals":`+off+`,"ports":{"deny":["1024-65535"]}}`,
		*p.OK(p.prompt("set -f; ls; echo $LULLWAKE_POLICY")).Stdout)
}

func TestTerminalsMayBeAllowedWhereCommandsAreNot(t *testing.T) {
	p := withProfile(t, "tools: {terminals: allow, exec: deny}")
	p.requireDenied(&events.Exec{Command: shell("echo hi")}, "tools.exec")
	terminal, err := p.client().Session(p.Address.Session).Terminal(t.Context(), client.TerminalOptions{Command: shell("echo hi")})
	require.NoError(t, err)
	defer terminal.Close()
	shown, err := io.ReadAll(terminal)
	require.NoError(t, err)
	require.Equal(t, "hi\r\n", string(shown))
}

func TestThePortsOfTheHarnessAndTheSinkAreNotOffered(t *testing.T) {
	p := withProfile(t, httpAgent+"\ntools: {read: {deny: [.env]}}").installAgent()
	var told struct {
		Ports  []int
		Policy map[string]any
	}
	reply := p.OK(p.ask(http.StatusOK, `sink=${K_SINK##*:}; echo "{\"ports\":[$PORT,${sink%%/*}],\"policy\":$LULLWAKE_POLICY}"`)).Reply
	require.NoError(t, json.Unmarshal(reply, &told))
	require.Equal(t, map[string]any{"read": map[string]any{"deny": []any{".env"}}}, told.Policy)
	require.Len(t, told.Ports, 2)
	for _, port := range told.Ports {
		_, err := p.client().Session(p.Address.Session).Dial(t.Context(), port)
		require.ErrorIs(t, err, client.ErrDenied)
	}
}
