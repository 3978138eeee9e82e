package cli_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/mcp"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

type arguments = map[string]any

// A model is a user who works through the Go SDK's client.
type model struct {
	*user
	peer     *sdk.ClientSession
	narrowed bool
	progress syncBuffer
}

func (u *user) model(transport sdk.Transport, narrowed bool) *model {
	m := &model{user: u, narrowed: narrowed}
	options := &sdk.ClientOptions{ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) {
		fmt.Fprintln(&m.progress, r.Params.Message)
	}}
	var err error
	m.peer, err = sdk.NewClient(&sdk.Implementation{Name: "test"}, options).Connect(u.ctx, transport, nil)
	require.NoError(u, err)
	u.Cleanup(func() { _ = m.peer.Close() })
	return m
}

func (u *user) serveMCP() (url string) {
	handler, connected := mcp.NewHandler(), u.connect()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// As at the gateway, each request has a handle of its own.
		handler.Serve(w, r, mcp.Scope{Client: connected.Stamping(nil)})
	}))
	u.Cleanup(server.Close)
	return server.URL
}

func (u *user) modelOverHTTP() *model {
	return u.model(&sdk.StreamableClientTransport{Endpoint: u.serveMCP()}, false)
}

func (u *user) narrowedModelOverStdio() (m *model, server *run, input io.WriteCloser) {
	stdin, input := u.pipe()
	output, stdout := u.pipe()
	server = u.command("mcp", "--session", u.name).with(stdin)
	server.Stdout = stdout
	server.start()
	require.NoError(u, stdout.Close())
	u.Cleanup(func() {
		_ = server.Wait()
		assert.Empty(u, server.stderr.String())
	})
	return u.model(&sdk.IOTransport{Reader: output, Writer: input}, true), server, input
}

func (m *model) params(tool string, given arguments) *sdk.CallToolParams {
	all := arguments{}
	if !m.narrowed && tool != "session_list" {
		all["session"] = m.name
	}
	maps.Copy(all, given)
	return &sdk.CallToolParams{Name: tool, Arguments: all}
}

type toolResult struct {
	content []sdk.Content
	text    string
	fields  map[string]any
}

func (m *model) call(tool string, given arguments, wantError bool) toolResult {
	m.Helper()
	result, err := m.peer.CallTool(m.ctx, m.params(tool, given))
	require.NoError(m, err)
	r := toolResult{content: result.Content}
	for _, content := range result.Content {
		if text, ok := content.(*sdk.TextContent); ok {
			r.text += text.Text
		}
	}
	r.fields, _ = result.StructuredContent.(map[string]any)
	require.Equal(m, wantError, result.IsError, "%s: %.2000s", tool, r.text)
	return r
}

func (m *model) ok(tool string, given arguments) toolResult {
	m.Helper()
	return m.call(tool, given, false)
}

func (m *model) fails(tool string, given arguments) string {
	m.Helper()
	return m.call(tool, given, true).text
}

func TestMCPCommands(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	ran := m.ok("bash", arguments{"command": "cat; echo $A $PWD >&2", "stdin": "in", "env": arguments{"A": "a"}, "cwd": "/"})
	assert.Subset(t, ran.fields, arguments{"stdout": "in", "stderr": "a /\n"})
	failed := m.call("bash", arguments{"command": "echo no; exit 3"}, true)
	assert.Subset(t, failed.fields, arguments{"outcome": "failed", "exit_code": 3.0, "stdout": "no\n"})
	assert.Contains(t, m.fails("bash", arguments{"command": "sleep 600", "timeout": 1}), "longer timeout")
	assert.Contains(t, m.fails("bash", arguments{"cmd": "true"}), "cmd")
	assert.Contains(t, m.fails("bash", arguments{"command": "true", "session": "a.>"}), "must be 1 to 128")

	long := m.ok("bash", arguments{"command": "seq 10000"})
	assert.Less(t, len(long.text), 17<<10)
	assert.NotContains(t, long.text, "operator's limit")
	assert.Regexp(t, `(?s)^1\n2\n.*\[32510 bytes left out.*stdout_offset 4096\].*\n10000\n\[exit code 0\]`, long.text)
	var whole string
	for more := true; more; {
		page := m.ok("output", arguments{"id": long.fields["id"], "stdout_offset": len(whole)})
		var text string
		text, _, more = strings.Cut(page.fields["stdout"].(string), "\n[")
		whole += text
		require.EqualValues(t, len(whole), page.fields["stdout_offset"])
	}
	assert.True(t, whole == m.probe.Run("seq 10000"))
	both := m.ok("bash", arguments{"command": "seq 200000; echo late >&2; seq 100000"}).fields["id"]
	page := m.ok("output", arguments{"id": both})
	assert.Subset(t, page.fields, arguments{"outcome": "ok", "stdout_offset": 16384.0, "stderr": "late\n"})
	assert.Contains(t, page.text, "[1861406 bytes left out")

	started := m.ok("bash", arguments{"command": "echo one; " + untilGo + "; echo two; exit 4", "background": true})
	assert.Equal(t, "unfinished", started.fields["outcome"])
	id := started.fields["id"].(string)
	m.probe.AwaitOutput(id, "one\n")
	assert.Subset(t, m.ok("output", arguments{"id": id}).fields, arguments{"outcome": "unfinished", "stdout": "one\n", "stdout_offset": 4.0})
	m.probe.Exec("touch go")
	assert.Regexp(t, `^two\n\[exit code 4\]\n`, m.ok("output", arguments{"id": id, "stdout_offset": 4, "wait": 50}).text)
	assert.Contains(t, m.ok("cancel", arguments{"id": id}).text, "already ended")
	assert.Contains(t, m.ok("output", arguments{"id": "mistyped"}).text, "the id is wrong")

	id = m.ok("bash", arguments{"command": "sleep 600", "background": true}).fields["id"].(string)
	m.ok("cancel", arguments{"id": id})
	assert.Equal(t, events.OutcomeCancelled, m.probe.Result(id).Outcome)
}

func TestMCPFiles(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	m.ok("write", arguments{"path": "bin/hi", "content": "echo one\n", "mode": "755"})
	m.ok("write", arguments{"path": "bin/hi", "content": "echo two\n", "append": true})
	assert.Contains(t, m.fails("write", arguments{"path": "f", "content": "", "mode": "999"}), "octal")
	assert.Contains(t, m.fails("edit", arguments{"path": "bin/hi", "old": "echo", "new": "x"}), "occurs once")
	assert.Contains(t, m.fails("edit", arguments{"path": "bin/hi", "old": "three", "new": "x"}), "Read the file again")
	m.ok("edit", arguments{"path": "bin/hi", "old": "two", "new": "€"})
	assert.Equal(t, "echo one\necho €\n", m.ok("read", arguments{"path": "bin/hi"}).text)
	assert.Equal(t, "one\n€\n", m.probe.Run(`bin/hi && seq 100000 > long && printf '\0' > blob && ln -s hi bin/link && : > "$(printf 'bin/a\nb')" && mkdir many && cd many && touch $(seq 201)`))

	assert.Subset(t, m.ok("read", arguments{"path": "long", "line": 99998, "lines": 2}).fields, arguments{"text": "99998\n99999\n", "next_line": 100000.0})
	assert.Contains(t, m.ok("read", arguments{"path": "blob"}).text, "binary file of 1 bytes")
	assert.Contains(t, m.fails("read", arguments{"path": "bin"}), "Use list")
	assert.Contains(t, m.fails("read", arguments{"path": "missing"}), "not_found")

	picture := image.NewGray(image.Rect(0, 0, 400, 400))
	_, err := io.ReadFull(noise(400*400), picture.Pix)
	require.NoError(t, err)
	var encoded bytes.Buffer
	require.NoError(t, png.Encode(&encoded, picture))
	m.ok("write", arguments{"path": "picture", "content": base64.StdEncoding.EncodeToString(encoded.Bytes()), "base64": true})
	shown := m.ok("read", arguments{"path": "picture"}).content[0].(*sdk.ImageContent)
	assert.Equal(t, "image/png", shown.MIMEType)
	assert.True(t, bytes.Equal(encoded.Bytes(), shown.Data))

	assert.Equal(t, "\"a\\nb\"\t0 bytes\nhi\t18 bytes\nlink -> hi\n", m.ok("list", arguments{"path": "bin"}).text)
	assert.Contains(t, m.ok("list", arguments{"path": "many"}).text, "1 more entries: call list with offset 200")
	assert.Len(t, m.ok("list", arguments{"path": "many", "offset": 200}).fields["entries"], 1)
	assert.Contains(t, m.ok("list", arguments{"path": "many", "offset": 201}).text, "past the last of 201")
	assert.Contains(t, m.fails("write", arguments{"path": "$HOME/f", "content": ""}), "write ~")
}

func TestMCPSessions(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	for tool, given := range map[string]arguments{
		"read": {"path": "f"}, "edit": {"path": "f", "old": "a", "new": "b"}, "list": nil, "output": {"id": "1"}, "cancel": {"id": "1"},
		"session_status": nil, "session_suspend": nil, "session_close": nil, "snapshot": nil, "rollback": {"snapshot": "a"},
	} {
		assert.Contains(t, m.fails(tool, given), "Check the name", tool)
	}
	assert.Contains(t, m.fails("session_open", arguments{"idle_timeout": "soon"}), "idle_timeout")
	assert.Empty(t, m.probe.Answers(), "a mistyped name opens no session")

	labels := arguments{"test": m.name}
	assert.Equal(t, "1h", m.ok("session_open", arguments{"profile": "hasty", "idle_timeout": "1h", "labels": labels}).fields["idle_timeout"])
	m.ok("bash", arguments{"command": "true"}) // The profile allows less than the default timeout.
	assert.Contains(t, m.fails("bash", arguments{"command": "true", "timeout": 101}), "at most 1m40s")
	assert.Equal(t, "suspended", m.ok("session_suspend", nil).fields["state"])
	assert.Equal(t, []any{m.ok("session_status", nil).fields}, m.ok("session_list", arguments{"labels": labels}).fields["sessions"])
	assert.Empty(t, m.ok("session_list", arguments{"labels": labels, "states": []string{"idle"}}).fields["sessions"])
	assert.Contains(t, m.fails("session_list", arguments{"states": []string{"asleep"}}), "suspended")
	for range 2 {
		assert.Equal(t, "closed", m.ok("session_close", nil).fields["state"])
	}
	assert.Contains(t, m.fails("bash", arguments{"command": "true"}), "session_open")
}

func TestMCPNarrowedToOneSession(t *testing.T) {
	u := newUser(t)
	m, _, _ := u.narrowedModelOverStdio()
	other := u.name + "-other"
	listed, err := m.peer.ListTools(u.ctx, nil)
	require.NoError(t, err)
	require.Len(t, listed.Tools, 18)
	for _, tool := range listed.Tools {
		schema, err := json.Marshal(tool.InputSchema)
		require.NoError(t, err)
		assert.NotContains(t, string(schema), `"session"`, tool.Name)
		assert.NotNil(t, tool.Annotations, tool.Name)
	}
	_, err = m.peer.CallTool(u.ctx, m.params("session_list", nil))
	assert.ErrorContains(t, err, "unknown tool")
	for _, key := range []string{"session", "Session"} {
		assert.Contains(t, m.fails("bash", arguments{"command": "true", key: other}), key)
	}
	assert.Contains(t, m.ok("list", nil).text, "no entries")
	assert.Equal(t, u.name, m.ok("session_status", nil).fields["session"])
	_, err = u.connect().Session(other).Status(u.ctx)
	assert.ErrorIs(t, err, client.ErrNotFound)
}

func TestMCPReportsProgressAndCancelsWhatNobodyWaitsFor(t *testing.T) {
	u := newUser(t)
	for _, way := range []string{"http", "stdio", "end of input", "signal"} {
		var m *model
		var server *run
		var input io.WriteCloser
		if way == "http" {
			m = u.modelOverHTTP()
		} else {
			m, server, input = u.narrowedModelOverStdio()
		}
		ctx, cancel := context.WithCancel(u.ctx)
		params := m.params("bash", arguments{"command": "echo " + way + "; sleep 600", "timeout": 600})
		params.SetProgressToken(way)
		var calling sync.WaitGroup
		calling.Go(func() { _, _ = m.peer.CallTool(ctx, params) })
		u.probe.Await("progress", func() bool { return strings.Contains(m.progress.String(), way) })
		var id string
		u.probe.Await("stored output", func() bool {
			return slices.ContainsFunc(u.probe.Answers(), func(a harness.Answer) bool {
				id = a.Cause.ID
				return a.Output != nil && a.Output.Text == way+"\n"
			})
		})

		switch way {
		case "end of input":
			require.NoError(t, input.Close())
		case "signal":
			require.NoError(t, server.Process.Signal(syscall.SIGTERM))
		default:
			cancel()
		}
		assert.Equal(t, events.OutcomeCancelled, u.probe.Result(id).Outcome, way)
		cancel()
		calling.Wait()
	}
}
