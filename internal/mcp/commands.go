package mcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	defaultTimeout = 2 * time.Minute
	// firstLook is how long a background command is watched, so that one that fails at once says so.
	firstLook = time.Second
	// maxWait stays under the minute after which clients commonly give up on a call.
	maxWait = 50 * time.Second

	unfinished = "unfinished"
)

var bashTool = sdk.Tool{
	Name:  "bash",
	Title: "Run a command",
	Description: `Run a shell command in the sandbox and return its exit code and output. ` +
		`The shell is bash; where the sandbox has none it is POSIX sh, and the result says so. ` +
		`Each call is a fresh process, so cd and export do not carry over. ` +
		`Add 2>&1 if the order of quick writes to stdout and stderr matters. ` +
		`Of long output you get the start and the end, and the output tool has the rest. ` +
		`For a server or anything slow, set background rather than using & or nohup. ` +
		`For a program that asks questions, or a debugger, set interactive or tty, and answer with the input tool.`,
	Annotations: &sdk.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(true)},
}

type bashInput struct {
	target
	Command     string            `json:"command" jsonschema:"The command line"`
	Cwd         string            `json:"cwd,omitempty" jsonschema:"The folder to run in. Default: the workspace"`
	Env         map[string]string `json:"env,omitempty" jsonschema:"Variables for this command. They are logged, so not for secrets"`
	Stdin       string            `json:"stdin,omitempty" jsonschema:"Its standard input"`
	Timeout     uint32            `json:"timeout,omitempty" jsonschema:"Seconds after which it is stopped. Default: 120, or in the background none but the operator's limit"`
	Background  bool              `json:"background,omitempty" jsonschema:"Return at once with an id for the output and cancel tools. The sandbox stays awake while it runs"`
	Interactive bool              `json:"interactive,omitempty" jsonschema:"Run in the background, with its standard input kept open for the input tool"`
	TTY         bool              `json:"tty,omitempty" jsonschema:"The same on a terminal, which prompts and line editors may need. All output is then stdout"`
}

type commandResult struct {
	ID           string `json:"id" jsonschema:"Names the command to the output and cancel tools"`
	Outcome      string `json:"outcome" jsonschema:"ok, failed, timeout, cancelled, lost or rejected; or unfinished, if it is queued or running"`
	ExitCode     *int   `json:"exit_code,omitempty"`
	Stdout       string `json:"stdout"`
	Stderr       string `json:"stderr"`
	Output       string `json:"output,omitempty" jsonschema:"Both streams in the order written, if any stdout came after stderr"`
	Shell        string `json:"shell,omitempty" jsonschema:"bash or sh, once the command has ended"`
	StdoutOffset int64  `json:"stdout_offset" jsonschema:"What to give the output tool to go on from here"`
	StderrOffset int64  `json:"stderr_offset" jsonschema:"What to give the output tool to go on from here"`
	Note         string `json:"note,omitempty" jsonschema:"What happened and what to do next"`

	result                 *client.Result
	inOrder                string
	isError, timeoutDenied bool
}

func (r commandResult) render() *sdk.CallToolResult {
	var text strings.Builder
	section := func(body string) {
		if body != "" {
			text.WriteString(strings.TrimSuffix(body, "\n") + "\n")
		}
	}
	section(r.inOrder)
	if r.ExitCode != nil {
		section(fmt.Sprintf("[exit code %d]", *r.ExitCode))
	} else {
		section("[" + r.Outcome + "]")
	}
	section(r.Note)
	result := textResult(text.String())
	result.IsError = r.isError
	return result
}

func bash(ctx context.Context, c *call, in bashInput) (commandResult, error) {
	in.Background = in.Background || in.Interactive || in.TTY
	request := &events.Exec{
		Command: events.Command{Line: in.Command}, PreferBash: true, Cwd: in.Cwd, Env: in.Env, Stdin: in.Stdin, StdinOpen: in.Interactive, Background: in.Background,
	}
	if in.TTY {
		// A model reads text, and no escapes.
		request.TTY, request.Env = &modelsTerminal, map[string]string{"TERM": "dumb"}
		maps.Copy(request.Env, in.Env)
	}
	run := func() (commandResult, error) { return c.exec(ctx, request, in.Background) }
	if in.Background && in.Timeout == 0 {
		return run()
	}
	return withTimeout(&request.Timeout, in.Timeout, run)
}

// withTimeout runs a request with its timeout set to so many seconds, or for zero to the default.
func withTimeout(timeout **events.Duration, seconds uint32, run func() (commandResult, error)) (commandResult, error) {
	*timeout = new(events.Duration(cmp.Or(time.Duration(seconds)*time.Second, defaultTimeout)))
	report, err := run()
	if err != nil || seconds > 0 || !report.timeoutDenied {
		return report, err
	}
	// It never started, and the profile's own timeout is shorter still.
	*timeout = nil
	return run()
}

func (c *call) exec(ctx context.Context, request events.Request, background bool) (commandResult, error) {
	work, err := c.start(ctx, request)
	if err != nil {
		return commandResult{}, err
	}
	watching := ctx
	if background {
		var cancel context.CancelFunc
		watching, cancel = context.WithTimeout(ctx, firstLook)
		defer cancel()
	}
	run := &transcript{work: work, stdout: c.ends("stdout"), stderr: c.ends("stderr")}
	if err := cmp.Or(run.follow(watching), ctx.Err()); err != nil {
		c.abandon(ctx, work)
		return commandResult{}, err
	}
	report := run.report()
	if result := run.result; result != nil {
		report.result, report.isError = result, result.Err() != nil
		report.timeoutDenied = result.Reason == events.ReasonDenied && strings.HasPrefix(result.Message, "timeout ")
	}
	return report, nil
}

var outputTool = sdk.Tool{
	Name:  "output",
	Title: "Read a command's output",
	Description: `Read the output of an earlier bash call, running or ended, 16 KiB of each stream at a time, and learn how it ended. ` +
		`Pass the offsets of the last result to get only what is new. It does not wake the sandbox.`,
	Annotations: readOnly,
}

type outputInput struct {
	target
	ID           string `json:"id" jsonschema:"The id that bash returned"`
	StdoutOffset uint32 `json:"stdout_offset,omitempty" jsonschema:"Bytes of standard output to skip"`
	StderrOffset uint32 `json:"stderr_offset,omitempty" jsonschema:"Bytes of standard error to skip"`
	Wait         uint32 `json:"wait,omitempty" jsonschema:"Seconds to wait for the command to end, at most 50. Default: 0"`
}

func output(ctx context.Context, c *call, in outputInput) (commandResult, error) {
	run := &transcript{
		work:   c.session.Attach(source, in.ID),
		stdout: c.page("stdout", int64(in.StdoutOffset)), stderr: c.page("stderr", int64(in.StderrOffset)),
	}
	if err := run.peek(ctx); err != nil {
		return commandResult{}, err
	}
	if run.result == nil && in.Wait > 0 {
		waiting, cancel := context.WithTimeout(ctx, min(time.Duration(in.Wait)*time.Second, maxWait))
		defer cancel()
		if err := cmp.Or(run.follow(waiting), ctx.Err()); err != nil {
			return commandResult{}, err
		}
	}
	report := run.report()
	if run.result == nil && run.stdout.end+run.stderr.end == 0 {
		status, err := c.status(ctx)
		if err != nil {
			return commandResult{}, err
		}
		report.Note = fmt.Sprintf("Nothing has come from this id, and the session is %s. Unless the command is still queued or running, the id is wrong.", status.State)
	}
	return report, nil
}

var cancelTool = sdk.Tool{
	Name:        "cancel",
	Title:       "Stop a command",
	Description: `Stop a background command, with every process that it started. Its output can still be read.`,
	Annotations: destructiveOnce,
}

type cancelInput struct {
	target
	ID string `json:"id" jsonschema:"The id that bash returned"`
}

type cancelResult struct {
	AlreadyEnded bool `json:"already_ended"`
}

func (in cancelInput) commandID() string { return in.ID }

func cancelCommand(ctx context.Context, c *call, in cancelInput) (cancelResult, error) {
	result, err := c.do(ctx, &events.Cancel{ID: in.ID})
	return cancelResult{AlreadyEnded: result.Reason == events.ReasonAlreadyFinished}, err
}

func (r cancelResult) render() *sdk.CallToolResult {
	if r.AlreadyEnded {
		return textResult("The command had already ended.")
	}
	return textResult("The command is cancelled.")
}
