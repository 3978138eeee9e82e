//go:build linux && cluster

package compare

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// The command that every row times.
const line, answer = "echo hi", "hi\n"

// A door is one of Lullwake's interfaces.
type door struct {
	echo        func(*client.Session) error
	write, read func(s *client.Session, local, remote string) error
}

// doors are by the value of -through.
var doors = map[string]func(*rig) door{"": natsDoor, "http": httpDoor, "mcp": mcpDoor}

// natsDoor is the Go client for a command, as the baseline has client-go, and the CLI beside kubectl.
func natsDoor(r *rig) door {
	at := func(s *client.Session, path string) string { return s.Address().Session + ":" + path }
	return door{
		echo: func(s *client.Session) error { return echo(r.B, s) },
		write: func(s *client.Session, local, remote string) error {
			return r.lullwake(nil, "cp", local, at(s, remote))
		},
		read: func(s *client.Session, local, remote string) error {
			return r.lullwake(nil, "cp", at(s, remote), local)
		},
	}
}

func echo(b *testing.B, session *client.Session) error {
	result, err := do(b, session, command(line))
	if err == nil {
		err = checkAnswer(*result.Stdout)
	}
	return err
}

func checkAnswer(stdout string) error {
	if stdout != answer {
		return fmt.Errorf("%s printed %q", line, stdout)
	}
	return nil
}

func (r *rig) lullwake(stdout io.Writer, args ...string) error {
	return r.runProgram(stdout, harness.Binary(r, "lullwake"), append([]string{"--tenant", r.tenant}, args...)...)
}

func (r *rig) runProgram(stdout io.Writer, program string, args ...string) error {
	return r.runFed(nil, stdout, program, args...)
}

func (r *rig) runFed(stdin io.Reader, stdout io.Writer, program string, args ...string) error {
	ctx, cancel := patience(r.B)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	cmd.Env = append(harness.Environ(), "LULLWAKE_NATS_URL="+r.NATSURL, "KUBECONFIG="+harness.Kubeconfig(r))
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return nil
}

// bearer gives each request the tenant's token.
type bearer struct {
	http.Transport
	token string
}

func (b *bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+b.token)
	return b.Transport.RoundTrip(request)
}

// gateway returns a client of the gateway, once that knows the tenant.
func (r *rig) gateway() *http.Client {
	transport := &bearer{Transport: http.Transport{MaxIdleConnsPerHost: crowd}, token: harness.TokenFor(r.tenant)}
	r.Cleanup(transport.CloseIdleConnections)
	web := &http.Client{Transport: transport, Timeout: 3 * harness.Patience}
	await(r.B, "the gateway to know the tenant", func() bool {
		response, err := web.Get(r.HTTPURL + "/v1/token")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return web
}

func httpDoor(r *rig) door {
	web := r.gateway()
	call := func(method string, s *client.Session, path, contentType string, body io.Reader, into io.Writer) error {
		request, err := http.NewRequestWithContext(r.Context(), method, r.HTTPURL+"/v1/sessions/"+s.Address().Session+path, body)
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", contentType)
		response, err := web.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode >= http.StatusMultipleChoices {
			problem, _ := io.ReadAll(response.Body) // The status says enough.
			return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, problem)
		}
		_, err = io.Copy(into, response.Body)
		return err
	}
	return door{
		echo: func(s *client.Session) error {
			event := fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":"bench","type":%q,"data":{"command":%q}}`, rand.Text(), events.TypeExec, line)
			var body bytes.Buffer
			if err := call(http.MethodPost, s, "/events?wait=60s", "application/cloudevents+json", strings.NewReader(event), &body); err != nil {
				return err
			}
			var result struct{ Data struct{ Stdout string } }
			err := json.Unmarshal(body.Bytes(), &result)
			return errors.Join(err, checkAnswer(result.Data.Stdout))
		},
		write: func(s *client.Session, local, remote string) error {
			file, err := os.Open(local)
			if err != nil {
				return err
			}
			defer file.Close()
			return call(http.MethodPut, s, "/files/"+remote, "application/octet-stream", file, io.Discard)
		},
		read: func(s *client.Session, local, remote string) error {
			return intoFile(local, func(file io.Writer) error { return call(http.MethodGet, s, "/files/"+remote, "", nil, file) })
		},
	}
}

// mcpDoor moves text, of as much as one call of read returns.
func mcpDoor(r *rig) door {
	model, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).
		Connect(r.Context(), &mcp.StreamableClientTransport{Endpoint: r.HTTPURL + "/mcp", HTTPClient: r.gateway()}, nil)
	require.NoError(r, err)
	r.Cleanup(func() { _ = model.Close() })
	call := func(tool string, s *client.Session, arguments map[string]any, field string) (string, error) {
		arguments["session"] = s.Address().Session
		result, err := model.CallTool(r.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
		if err != nil {
			return "", err
		}
		if result.IsError {
			said, _ := json.Marshal(result.Content) // It was just decoded.
			return "", fmt.Errorf("the tool %s: %s", tool, said)
		}
		fields, _ := result.StructuredContent.(map[string]any)
		text, _ := fields[field].(string) // The caller checks it.
		return text, nil
	}
	return door{
		echo: func(s *client.Session) error {
			stdout, err := call("bash", s, map[string]any{"command": line}, "stdout")
			return errors.Join(err, checkAnswer(stdout))
		},
		write: func(s *client.Session, local, remote string) error {
			content, err := os.ReadFile(local)
			if err == nil {
				_, err = call("write", s, map[string]any{"path": remote, "content": string(content)}, "")
			}
			return err
		},
		read: func(s *client.Session, local, remote string) error {
			text, err := call("read", s, map[string]any{"path": remote}, "text")
			return errors.Join(err, os.WriteFile(local, []byte(text), 0o644))
		},
	}
}

func intoFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
