package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// modelsTerminal is wide, so that few lines are broken.
var modelsTerminal = events.TTY{Rows: 50, Cols: 200}

var inputTool = sdk.Tool{
	Name:  "input",
	Title: "Give a command input or a signal",
	Description: `Write to a command that bash started with interactive or tty, close its input, or signal any background command. ` +
		`Text is sent as it is, so end a line with \n. It then waits a moment and returns output as the output tool does, ` +
		`so pass the offsets of the last result to get only what is new.`,
	Annotations: &sdk.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(true)},
}

type inputInput struct {
	target
	ID           string `json:"id" jsonschema:"The id that bash returned"`
	Text         string `json:"text,omitempty" jsonschema:"What to write"`
	Close        bool   `json:"close,omitempty" jsonschema:"End its input after the text. On a terminal that is Ctrl-D"`
	Signal       string `json:"signal,omitempty" jsonschema:"A signal to send after the text, such as INT, TERM or HUP"`
	StdoutOffset uint32 `json:"stdout_offset,omitempty" jsonschema:"Bytes of standard output to skip"`
	StderrOffset uint32 `json:"stderr_offset,omitempty" jsonschema:"Bytes of standard error to skip"`
	Wait         uint32 `json:"wait,omitempty" jsonschema:"Seconds to wait for output, unless the command ends first, at most 50. Default: 1"`
}

func (in inputInput) commandID() string { return in.ID }

func input(ctx context.Context, c *call, in inputInput) (commandResult, error) {
	var requests []events.Request
	if in.Text != "" || in.Close {
		requests = append(requests, &events.ProcessInput{ID: in.ID, Content: events.NewContent([]byte(in.Text)), Close: in.Close})
	}
	if in.Signal != "" {
		requests = append(requests, &events.ProcessSignal{ID: in.ID, Signal: strings.ToUpper(in.Signal)})
	}
	if len(requests) == 0 {
		return commandResult{}, errors.New("give text, close or signal; to only read, call output")
	}
	for _, request := range requests {
		// A bad signal is found before any text is written.
		if _, err := events.New(source, source, request); err != nil {
			return commandResult{}, err
		}
	}
	for _, request := range requests {
		if err := c.steer(ctx, request); err != nil {
			return commandResult{}, err
		}
	}
	return output(ctx, c, outputInput{ID: in.ID, StdoutOffset: in.StdoutOffset, StderrOffset: in.StderrOffset, Wait: cmp.Or(in.Wait, 1)})
}

// steer gives up on a command that does not start or read, and cancels the request.
func (c *call) steer(ctx context.Context, request events.Request) error {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch _, err := c.do(waiting, request); {
	case errors.Is(err, client.ErrEnded):
		return fmt.Errorf("%w\nCall output to see how", err)
	case errors.Is(err, client.ErrInputClosed):
		return fmt.Errorf("%w\nOnly a command that bash started with interactive or tty takes input, until that is closed", client.ErrInputClosed)
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && !errors.Is(err, client.ErrUnavailable):
		return fmt.Errorf("the command did not take this within %s, as it is queued or does not read; part of the text may have been written", patience)
	default:
		return err
	}
}

var processesTool = sdk.Tool{
	Name:        "processes",
	Title:       "List what is running",
	Description: `List the commands, interpreters, terminals and servers that are running, without what they have started in turn.`,
	Annotations: readOnly,
}

type processInfo struct {
	ID      string `json:"id,omitempty" jsonschema:"For the output, input and cancel tools, if bash started it"`
	Kind    string `json:"kind"`
	PID     int    `json:"pid"`
	Command string `json:"command"`
	Seconds int64  `json:"seconds" jsonschema:"How long ago it started"`
}

type processesResult struct {
	Processes []processInfo `json:"processes"`
	Truncated bool          `json:"truncated,omitempty" jsonschema:"More are running than are listed"`
}

func processes(ctx context.Context, c *call, _ target) (processesResult, error) {
	result, err := c.do(ctx, &events.ProcessList{})
	listed := make([]processInfo, len(result.Processes))
	for i, p := range result.Processes {
		listed[i] = processInfo{Kind: p.Kind, PID: p.PID, Command: fmt.Sprintf("%.*s", progressSize, p.Command), Seconds: int64(max(0, time.Since(p.StartedAt).Seconds()))}
		if p.Source == source && p.Kind == events.ProcessCommand {
			listed[i].ID = p.ID
		}
	}
	return processesResult{listed, result.Truncated != nil && *result.Truncated}, err
}
