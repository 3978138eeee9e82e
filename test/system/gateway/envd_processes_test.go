package gateway

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/lullwake/lullwake/test/harness"
)

func TestEnvdRunsCommands(t *testing.T) {
	b := calling(t).newEnvdBox("base")

	s := b.stream("Start", `{"process":{"cmd":"bash","args":["-c","echo $$ $GREETING $PWD; echo bad >&2; exit 3"],"envs":{"GREETING":"hi"},"cwd":"/usr"},"stdin":false}`)
	pid, end := s.pid(), s.rest()
	assert.Equal(t, envdRest{envdEnd{3, true, "exit status 3", "exit status 3"}, fmt.Sprintf("%d hi /usr\n", pid), "bad\n", "", ""}, end)
	assert.Equal(t, strings.Repeat("y\n", 1<<20), b.output("yes | head -c 2097152"), "more than is held for the pid")

	b.stream("Start", `{"process":{"cmd":"bash","cwd":"/no/such"}}`).fails("invalid_argument", "/no/such")
	b.stream("Start", `{"process":{"cmd":"/no/bash"}}`).fails("invalid_argument", "/bin/bash")
	b.stream("Start", `{}`).fails("invalid_argument", "program")
	b.bash("true", "", "Authorization", "Basic "+asBase64("root:")).fails("unimplemented", `"root"`)
	assert.Empty(t, b.bash("true", "", "Authorization", "Basic "+asBase64("user:")).rest().code)
	b.send("GET", "/health", nil).is(http.StatusNoContent)
	assert.Contains(t, b.send("GET", "/envs", nil).is(http.StatusNotImplemented).body, "/envs")

	s = b.bash("sleep 600", "", "Connect-Timeout-Ms", "2500", "Keepalive-Ping-Interval", "1")
	pid = s.pid()
	assert.NotNil(t, s.next().Event.Keepalive)
	s.fails("deadline_exceeded", "")
	require.Eventually(t, func() bool { return !strings.Contains(b.rpc("List", `{}`).body, strconv.Itoa(pid)) }, harness.Patience, pollEnvd, "the deadline ends the command")
}

func TestEnvdSteersACommandFromAnyReplica(t *testing.T) {
	c, replica := callingReplica(t)
	first := c.newEnvdBox("base")
	b := first.at(c.stack.HTTPURL)

	s := first.stream("Start", `{"process":{"cmd":"bash","args":["-c","echo before; cat; echo after"],"envs":{"A":"b"}},"tag":"cat"}`)
	pid := s.pid()
	s.until("before\n")
	replica.Kill()

	var listed struct {
		Processes []struct {
			PID    int
			Tag    string
			Config struct {
				Cmd  string
				Args []string
				Envs map[string]string
			}
		}
	}
	b.rpc("List", `{}`).is(http.StatusOK).into(&listed)
	require.Len(t, listed.Processes, 1)
	assert.Equal(t, fmt.Sprintf("{%d cat {bash [-c echo before; cat; echo after] map[A:b]}}", pid), fmt.Sprint(listed.Processes[0]))

	s = b.stream("Connect", fmt.Sprintf(`{"process":{"pid":%d}}`, pid))
	assert.Equal(t, pid, s.pid())
	large := strings.Repeat("x", 200<<10)
	b.rpc("SendInput", `{"process":{"tag":"cat"},"input":{"stdin":%q}}`, asBase64(large)).is(http.StatusOK)
	frames := slices.Concat(connectFrame(fmt.Sprintf(`{"start":{"process":{"pid":%d}}}`, pid)), connectFrame(`{"keepalive":{}}`))
	for _, piece := range []string{"1", "2\n"} {
		frames = append(frames, connectFrame(fmt.Sprintf(`{"data":{"input":{"stdin":%q}}}`, asBase64(piece)))...)
	}
	assert.Empty(t, b.streamOf("StreamInput", strings.NewReader(string(frames))).rest().code)
	b.rpc("CloseStdin", `{"process":{"pid":%d}}`, pid).is(http.StatusOK)
	assert.Equal(t, envdRest{envdEnd: envdEnd{Exited: true, Status: "exit status 0"}, stdout: large + "12\nafter\n"}, s.rest())

	b.rpc("SendSignal", `{"process":{"pid":%d},"signal":"SIGNAL_SIGKILL"}`, pid).coded("not_found", strconv.Itoa(pid))
	b.stream("Connect", `{"process":{"tag":"cat"}}`).fails("not_found", "cat")
	// The refusal does not wait for the stream's end.
	unending, more := io.Pipe()
	defer more.Close()
	go func() { _, _ = more.Write(frames) }()
	b.streamOf("StreamInput", unending).fails("not_found", strconv.Itoa(pid))
}

func TestEnvdRunsTerminals(t *testing.T) {
	b := calling(t).newEnvdBox("base")
	s := b.bash("while read -r _; do stty size; done", `,"pty":{"size":{"cols":80,"rows":24}}`)
	pid := s.pid()
	enter := func() { b.rpc("SendInput", `{"process":{"pid":%d},"input":{"pty":"Cg=="}}`, pid).is(http.StatusOK) }
	enter()
	s.until("24 80")
	require.NoError(t, s.body.Close())

	s = b.stream("Connect", fmt.Sprintf(`{"process":{"pid":%d}}`, pid))
	s.pid()
	b.rpc("Update", `{"process":{"pid":%d},"pty":{"size":{"cols":100,"rows":30}}}`, pid).is(http.StatusOK)
	enter()
	assert.NotContains(t, s.until("30 100"), "24 80")
	b.rpc("SendSignal", `{"process":{"pid":%d}}`, pid).coded("invalid_argument", "SIGNAL_SIGKILL")
	b.rpc("SendSignal", `{"process":{"pid":%d},"signal":"SIGNAL_SIGKILL"}`, pid).is(http.StatusOK)
	assert.Equal(t, envdEnd{-1, false, "signal: killed", "signal: killed"}, s.rest().envdEnd)
}

func TestEnvdSpeaksBinaryProtobuf(t *testing.T) {
	b := calling(t).newEnvdBox("base")
	field := func(number protowire.Number, content string) string {
		return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), content))
	}
	s := b.stream("Start", field(1, field(1, "echo")+field(2, "hi")), "Content-Type", "application/connect+proto")
	s.frame()
	_, data := s.frame()
	assert.Equal(t, field(1, field(2, field(1, "hi\n"))), string(data))
	_, end := s.frame()
	assert.Equal(t, field(1, field(3, "\x10\x01"+field(3, "exit status 0"))), string(end))
	got := b.send("POST", envdRoute("Stat"), strings.NewReader(field(1, "/usr")), "Content-Type", "application/proto").is(http.StatusOK)
	assert.Contains(t, got.body, field(1, "usr")+"\x10\x02"+field(3, "/usr"))
}

// A profile with reopen would start the session afresh for any other event.
func TestEnvdRevivesNoSandbox(t *testing.T) {
	c := calling(t)
	b := c.newEnvdBox("reopening")
	s := b.bash("sleep 600", "")
	s.pid()
	envdBox{caller: b.caller}.send("DELETE", "/sandboxes/"+b.id, nil, "X-API-Key", c.token).is(http.StatusNoContent)

	s.fails("unavailable", "was not found")
	b.bash("true", "").fails("unavailable", "was not found")
	b.rpc("Stat", `{"path":"."}`).coded("unavailable", "was not found")
	b.rpc("GetWatcherEvents", `{"watcherId":"any"}`).coded("unavailable", "was not found")
	b.send("POST", "/files?path=a", strings.NewReader("a"), "Content-Type", "application/octet-stream").is(http.StatusBadGateway)
	b.send("GET", "/contexts", nil).is(http.StatusBadGateway)
	b.send("GET", "/health", nil).is(http.StatusBadGateway)
	assert.Contains(t, []string{"closing", "closed"}, c.get(pathOf(b.id)).is(http.StatusOK).field("state"))
}

// execute returns an execution's lines as text, with what is printed joined up.
func (b envdBox) execute(request string) (said string) {
	b.t.Helper()
	for text := range strings.Lines(b.send("POST", "/execute", strings.NewReader(request)).is(http.StatusOK).body) {
		var line struct {
			Type, Text, Name, Value string
			Count                   int `json:"execution_count"`
		}
		require.NoError(b.t, json.Unmarshal([]byte(text), &line))
		switch said += line.Text; line.Type {
		case "error":
			said += fmt.Sprintf("[%s: %s]", line.Name, line.Value)
		case "number_of_executions":
			said += fmt.Sprintf("[%d]", line.Count)
		}
	}
	return said
}

func TestEnvdKeepsContextsForCode(t *testing.T) {
	b := calling(t).newEnvdBox("base")
	post := func(path, body string) reply { return b.send("POST", path, strings.NewReader(body)) }
	made := post("/contexts", `{"language":"bash","cwd":"/usr"}`).is(http.StatusOK)
	id := made.field("id")
	assert.JSONEq(t, fmt.Sprintf(`{"id":%q,"language":"bash","cwd":"/usr"}`, id), made.body)
	assert.Contains(t, b.send("GET", "/contexts", nil).body, strings.TrimSpace(made.body))
	in := func(code string) string { return fmt.Sprintf(`{"context_id":%q,"code":%q}`, id, code) }

	assert.Equal(t, "/usr\n[1]", b.execute(in("x=1; pwd; cd /")))
	assert.Equal(t, "-b\n[1][exit_status: 1]", b.execute(`{"language":"bash","code":"echo $x-$A; false","env_vars":{"A":"b"}}`))

	running := b.open("POST", "/execute", strings.NewReader(in("echo started; sleep 600")))
	_, err := running.Body.Read(make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, running.Body.Close())
	assert.Equal(t, "1\n[3]", b.execute(in("echo $x")), "hanging up interrupts the code, and keeps the state")

	post("/contexts/"+id+"/restart", "").is(http.StatusOK)
	assert.Equal(t, "/usr\n[1]", b.execute(in("echo $x$PWD")))
	die := func() {
		b.execute(in("exit 1"))
		require.Eventually(t, func() bool { return !strings.Contains(b.send("GET", "/contexts", nil).body, id) }, harness.Patience, pollEnvd)
	}
	die()
	assert.Contains(t, post("/execute", in("true")).is(http.StatusNotFound).body, "restart")
	post("/contexts/"+id+"/restart", "").is(http.StatusOK)
	assert.Equal(t, "/usr\n[1]", b.execute(in("pwd")))
	die()
	b.send("DELETE", "/contexts/"+id, nil).is(http.StatusOK)
	post("/execute", in("true")).is(http.StatusNotFound)
	post("/contexts/"+id+"/restart", "").is(http.StatusNotFound)

	assert.Contains(t, post("/execute", `{"language":"java","code":""}`).is(http.StatusBadRequest).body, "java")
	assert.Contains(t, post("/contexts", `{"language":"bash","cwd":"/no/such"}`).is(http.StatusBadRequest).body, "/no/such")
	post("/execute", `{"code":`).is(http.StatusBadRequest)
}
