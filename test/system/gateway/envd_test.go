package gateway

import (
	"bufio"
	"bytes"
	"encoding/base64"
	endian "encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The tests of envd's API write its wire by hand, and so share no mistake with the gateway's descriptions.

const pollEnvd = 20 * time.Millisecond

// envdBox calls one sandbox as E2B's SDKs do.
type envdBox struct {
	caller
	id, access string
}

func (c caller) newEnvdBox(template string) envdBox {
	c.t.Helper()
	b := envdBox{caller: c.with("")}
	made := b.send("POST", "/v2/sandboxes", strings.NewReader(fmt.Sprintf(`{"templateID":%q}`, template)), "X-API-Key", c.token).is(http.StatusCreated)
	b.id, b.access = made.field("sandboxID"), made.field("envdAccessToken")
	return b
}

func (b envdBox) at(base string) envdBox { b.base = base; return b }

func (b envdBox) open(method, path string, body io.Reader, headers ...string) *http.Response {
	b.t.Helper()
	if b.access != "" {
		headers = append(headers, "E2b-Sandbox-Id", b.id, "X-Access-Token", b.access)
	}
	response, err := direct.Do(b.request(method, path, body, headers...))
	require.NoError(b.t, err)
	b.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func (b envdBox) send(method, path string, body io.Reader, headers ...string) reply {
	b.t.Helper()
	response := b.open(method, path, body, headers...)
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	require.NoError(b.t, err)
	return reply{b.t, response.StatusCode, response.Header, string(read)}
}

func envdRoute(method string) string {
	if strings.Contains(" Start Connect List SendInput StreamInput CloseStdin Update SendSignal ", " "+method+" ") {
		return "/process.Process/" + method
	}
	return "/filesystem.Filesystem/" + method
}

// rpc makes a unary call, whose body is a format.
func (b envdBox) rpc(method, body string, args ...any) reply {
	b.t.Helper()
	return b.send("POST", envdRoute(method), strings.NewReader(fmt.Sprintf(body, args...)), "Content-Type", "application/json")
}

// coded requires an error of Connect's.
func (r reply) coded(code, cause string) {
	r.t.Helper()
	require.Equal(r.t, code, r.field("code"), r.body)
	require.Contains(r.t, r.field("message"), cause)
}

func connectFrame(message string) []byte {
	return append(endian.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

// envdStream reads the messages of a streaming call.
type envdStream struct {
	t    *testing.T
	body io.Closer
	from *bufio.Reader
}

type envdEntry struct {
	Name, Type, Path, Size, Permissions, Owner, Group, ModifiedTime, SymlinkTarget string

	Mode     int
	Metadata map[string]string
}

type envdChange struct {
	Name, Type string
	Entry      *envdEntry
}

type envdEnd struct {
	ExitCode      int
	Exited        bool
	Status, Error string
}

type envdMessage struct {
	Event struct {
		Start     *struct{ PID int }
		Data      struct{ Stdout, Stderr, PTY []byte }
		End       *envdEnd
		Keepalive *struct{}
	}
	Start      *struct{}
	Filesystem *envdChange
	// Error is in the last frame alone.
	Error struct{ Code, Message string }
	last  bool
}

func (b envdBox) streamOf(method string, body io.Reader, headers ...string) envdStream {
	b.t.Helper()
	response := b.open("POST", envdRoute(method), body, append([]string{"Content-Type", "application/connect+json"}, headers...)...) //nolint:bodyclose // The test's end closes it.
	require.Equal(b.t, http.StatusOK, response.StatusCode)
	return envdStream{b.t, response.Body, bufio.NewReader(response.Body)}
}

func (b envdBox) stream(method, message string, headers ...string) envdStream {
	b.t.Helper()
	return b.streamOf(method, bytes.NewReader(connectFrame(message)), headers...)
}

// bash starts a line. fields are more of the request's, each with a comma before it.
func (b envdBox) bash(line, fields string, headers ...string) envdStream {
	b.t.Helper()
	return b.stream("Start", fmt.Sprintf(`{"process":{"cmd":"bash","args":["-c",%q]}%s}`, line, fields), headers...)
}

// output returns what a line prints, which must succeed.
func (b envdBox) output(line string) string {
	b.t.Helper()
	s := b.bash(line, `,"stdin":false`)
	s.pid()
	end := s.rest()
	require.Equal(b.t, envdEnd{Exited: true, Status: "exit status 0"}, end.envdEnd, end.stderr)
	return end.stdout
}

func (s envdStream) frame() (last bool, payload []byte) {
	s.t.Helper()
	var head [5]byte
	_, err := io.ReadFull(s.from, head[:])
	require.NoError(s.t, err)
	payload = make([]byte, endian.BigEndian.Uint32(head[1:]))
	_, err = io.ReadFull(s.from, payload)
	require.NoError(s.t, err)
	return head[0] == 2, payload
}

func (s envdStream) next() (m envdMessage) {
	s.t.Helper()
	last, payload := s.frame()
	require.NoError(s.t, json.Unmarshal(payload, &m))
	m.last = last
	return m
}

// pid requires the start, which must come first.
func (s envdStream) pid() int {
	s.t.Helper()
	m := s.next()
	require.NotNil(s.t, m.Event.Start, "%+v", m)
	return m.Event.Start.PID
}

// until reads on until stdout or the terminal has shown some text.
func (s envdStream) until(text string) (shown string) {
	s.t.Helper()
	for !strings.Contains(shown, text) {
		m := s.next()
		require.False(s.t, m.last, "it ended after %q: %v", shown, m.Error)
		shown += string(m.Event.Data.Stdout) + string(m.Event.Data.PTY)
	}
	return shown
}

type envdRest struct {
	envdEnd
	stdout, stderr, code, message string
}

func (s envdStream) rest() (r envdRest) {
	s.t.Helper()
	for {
		m := s.next()
		r.stdout, r.stderr = r.stdout+string(m.Event.Data.Stdout), r.stderr+string(m.Event.Data.Stderr)
		if m.Event.End != nil {
			r.envdEnd = *m.Event.End
		}
		if r.code, r.message = m.Error.Code, m.Error.Message; m.last {
			return r
		}
	}
}

func (s envdStream) fails(code, cause string) {
	s.t.Helper()
	r := s.rest()
	require.Equal(s.t, code, r.code, r.message)
	require.Contains(s.t, r.message, cause)
}

func asBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
