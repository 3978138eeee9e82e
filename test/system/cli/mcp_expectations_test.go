package cli_test

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"image"
	"image/png"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestMCPBashIsBashOrSaysThatItWasNot(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	if m.probe.Run("command -v bash || true") != "" {
		for _, padding := range []int{0, 144_000} {
			ran := m.ok("bash", arguments{"command": "echo {a,b}; [[ 1 == 1 ]] #" + strings.Repeat("x", padding)})
			assert.Equal(t, "a b\n[exit code 0]\n", ran.text)
			assert.Equal(t, "bash", ran.fields["shell"])
		}
	}
	onlySh := strings.TrimSpace(m.probe.Run(`mkdir bin; ln -s /bin/sh bin; echo "$PWD/bin"`))
	ran := m.ok("bash", arguments{"command": "echo hi", "env": arguments{"PATH": onlySh}})
	assert.Equal(t, "hi\n[exit code 0]\nThe shell was sh, not bash.\n", ran.text)
	assert.Equal(t, "sh", ran.fields["shell"])
	assert.NotContains(t, m.fails("bash", arguments{"command": "true", "cwd": "absent"}), "shell was")
}

func TestMCPShowsBothStreamsInOrder(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	ran := m.ok("bash", arguments{"command": "echo 1; sleep 0.2; echo 2 >&2; sleep 0.2; echo 3; sleep 0.2; echo 4 >&2"})
	var want []string
	for _, a := range m.probe.Answers() {
		if a.Output != nil {
			want = append(want, strings.Fields(a.Output.Text)...)
		}
	}
	require.Len(t, want, 4)
	for _, r := range []toolResult{ran, m.ok("output", arguments{"id": ran.fields["id"]})} {
		shown, _, _ := strings.Cut(r.text, "[exit code")
		assert.Equal(t, want, strings.Fields(strings.NewReplacer("[stdout]", "", "[stderr]", "").Replace(shown)))
		assert.Subset(t, r.fields, arguments{"stdout": "1\n3\n", "stderr": "2\n4\n"})
	}
}

func TestMCPSaysWhenOutputWasCapped(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	m.ok("session_open", arguments{"profile": "terse"})
	ran := m.ok("bash", arguments{"command": "seq 10000; echo the end"})
	assert.Contains(t, ran.text, "operator's limit")
	assert.Contains(t, ran.text, "10000\nthe end")
}

func TestMCPPathsStartAtHome(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	m.ok("write", arguments{"path": "~/d/x", "content": "home"})
	assert.Equal(t, "home", m.probe.Run(`cat "$HOME/d/x"; mkdir -p './~/d'; printf literal > './~/d/x'`))
	assert.Equal(t, "home", m.ok("bash", arguments{"command": "cat x", "cwd": "~/d"}).fields["stdout"])
	assert.Equal(t, "d/\nd/x\t4 bytes\n./~/\n./~/d/\n./~/d/x\t7 bytes\n", m.ok("list", arguments{"path": "~", "recursive": true}).text)
	assert.Equal(t, "literal", m.ok("read", arguments{"path": "./~/d/x"}).text)

	m.ok("session_open", arguments{"env": arguments{"HOME": m.probe.Run(`printf %s "$PWD/d"`)}})
	assert.Equal(t, "home", m.ok("read", arguments{"path": "~/x"}).text)
}

func TestMCPReadGivesWhatAModelCanTake(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	read := func(content []byte) toolResult {
		m.ok("write", arguments{"path": "f", "content": base64.StdEncoding.EncodeToString(content), "base64": true})
		return m.ok("read", arguments{"path": "f"})
	}
	var tall bytes.Buffer
	require.NoError(t, png.Encode(&tall, image.NewGray(image.Rect(0, 0, 10, 9000))))
	shrunk := read(tall.Bytes())
	shown, err := png.DecodeConfig(bytes.NewReader(shrunk.content[0].(*sdk.ImageContent).Data))
	require.NoError(t, err)
	assert.Equal(t, 2000, shown.Height)
	assert.Contains(t, shrunk.text, "10 by 9000")

	cut := read(tall.Bytes()[:60])
	assert.Len(t, cut.content, 1)
	assert.Contains(t, cut.text, "cut off")

	assert.Equal(t, "é\n", read([]byte("\xff\xfe\xe9\x00\n\x00")).fields["text"])
}

func TestMCPSaysWhenASessionCloses(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	assert.NotContains(t, m.ok("session_open", nil).fields, "closes_at")
	opened := m.ok("session_open", arguments{"max_asleep": "2h", "max_lifetime": "8h"}).fields
	assert.Equal(t, "2h", opened["max_asleep"])
	require.Contains(t, opened, "closes_at")

	id := m.ok("bash", arguments{"command": "sleep 600", "background": true}).fields["id"].(string)
	m.probe.Send(&events.SessionSuspend{})
	var waiting string
	m.probe.Await("the suspend to wait", func() bool {
		waiting, _ = m.ok("session_status", nil).fields["waiting_for"].(string)
		return waiting != ""
	})
	assert.Regexp(t, "suspend.*sleep 600.*"+id, waiting)
}

func TestMCPKeepsAnOlderClientsCallAliveAndFinishesIt(t *testing.T) {
	u := newUser(t)
	url := u.serveMCP()
	post := func(message arguments) *http.Response {
		message["jsonrpc"] = "2.0"
		body, err := json.Marshal(message)
		require.NoError(t, err)
		request, err := http.NewRequestWithContext(u.ctx, http.MethodPost, url, bytes.NewReader(body))
		require.NoError(t, err)
		request.Header = http.Header{
			"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
			"Mcp-Protocol-Version": {"2025-11-25"}, "Mcp-Session-Id": {"connection"},
		}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		return response
	}
	runAndHangUp := func(name, line string) (id string) {
		response := post(arguments{"id": name, "method": "tools/call", "params": arguments{
			"name": "bash", "arguments": arguments{"session": u.name, "command": "printf " + name + "; " + line},
		}})
		defer response.Body.Close()
		first, err := bufio.NewReader(response.Body).ReadString('\n')
		require.NoError(t, err)
		assert.Regexp(t, "^:", first, "a comment comes before the result")
		u.probe.Await("the command to start", func() bool {
			for _, a := range u.probe.Answers() {
				if a.Output != nil && a.Output.Text == name {
					id = a.Cause.ID
				}
			}
			return id != ""
		})
		return id
	}
	assert.Equal(t, events.OutcomeOK, u.probe.Result(runAndHangUp("first", "sleep 4")).Outcome)
	if t.Failed() {
		return
	}

	id := runAndHangUp("second", "sleep 600")
	require.NoError(t, post(arguments{"method": "notifications/cancelled", "params": arguments{"requestId": "second"}}).Body.Close())
	assert.Equal(t, events.OutcomeCancelled, u.probe.Result(id).Outcome)
}
