package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// source is the same for every call, so that an id alone names a command.
	source = "lullwake-mcp"
	// patience bounds a step that needs no sandbox, and so is slow only in an outage.
	patience       = 30 * time.Second
	progressPeriod = 2 * time.Second
)

// An action is what a tool does.
type action[In, Out any] func(context.Context, *call, In) (Out, error)

// A call is one use of a tool.
type call struct {
	scope   Scope
	session *client.Session // nil for a tool that names none
	// lastLine is the latest that a command has written.
	lastLine  atomic.Pointer[string]
	stretches stretches
}

func newCall(scope Scope, arguments any) *call {
	c := &call{scope: scope}
	if scope.Session != "" {
		c.session = scope.Client.Session(scope.Session).Limited(scope.scopes()).Confined()
	} else if named, ok := arguments.(interface{ sessionName() string }); ok {
		c.session = scope.Client.Session(named.sessionName()).Limited(scope.scopes())
	}
	return c
}

func (c *call) status(ctx context.Context) (events.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return c.session.Status(ctx)
}

// ifExists keeps a mistyped name from making a sandbox.
func ifExists[In, Out any](run action[In, Out]) action[In, Out] {
	return func(ctx context.Context, c *call, in In) (none Out, _ error) {
		if c.scope.Session == "" {
			if _, err := c.status(ctx); err != nil && !c.hasSent(ctx, in) {
				return none, err
			}
		}
		return run(ctx, c, in)
	}
}

// hasSent reports whether a tool is aimed at a command that was sent, and so may be about to open the session.
func (c *call) hasSent(ctx context.Context, in any) bool {
	aimed, ok := in.(interface{ commandID() string })
	return ok && c.session.Attach(source, aimed.commandID()).CheckSent(ctx) == nil
}

// start sends a request. Cancelling the call does not cut the sending short, which would leave it
// unknown whether there is work to cancel.
func (c *call) start(ctx context.Context, request events.Request) (*client.Work, error) {
	e, err := events.New(source, strings.ToLower(rand.Text()[:16]), request)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return c.session.Send(ctx, e)
}

// abandon cancels work that nobody waits for any more, and that would hold up the session's queue.
func (c *call) abandon(ctx context.Context, work *client.Work) {
	if errors.Is(context.Cause(ctx), errUnwatched) {
		return
	}
	if sent, err := c.start(ctx, &events.Cancel{ID: work.ID()}); err == nil {
		sent.Close()
	}
}

// do sends a request and waits for it. An outcome other than ok is an error.
func (c *call) do(ctx context.Context, request events.Request) (client.Result, error) {
	work, err := c.start(ctx, request)
	if err != nil {
		return client.Result{}, err
	}
	result, err := work.Wait(ctx)
	if err != nil {
		c.abandon(ctx, work)
		return result, err
	}
	return result, result.Err()
}

// reportProgress tells a client that asked for it that the call is alive, and what it waits for,
// until ctx ends. For any other it calls keepAlive.
func (c *call) reportProgress(ctx context.Context, request *sdk.CallToolRequest, keepAlive func()) {
	token := request.Params.GetProgressToken()
	for started := time.Now(); await.Sleep(ctx, progressPeriod); {
		if token == nil {
			keepAlive()
			continue
		}
		message := c.activity(ctx)
		progress := &sdk.ProgressNotificationParams{ProgressToken: token, Progress: time.Since(started).Round(time.Second).Seconds(), Message: message}
		if ctx.Err() != nil || request.Session.NotifyProgress(ctx, progress) != nil {
			return
		}
	}
}

func (c *call) activity(ctx context.Context) string {
	if line := c.lastLine.Load(); line != nil {
		return *line
	}
	if c.session != nil {
		ctx, cancel := context.WithTimeout(ctx, progressPeriod)
		defer cancel()
		if status, err := c.session.Status(ctx); err == nil {
			return cmp.Or(describeWait(status.WaitingFor), "the session is "+string(status.State))
		}
	}
	return "waiting for Lullwake"
}

// explain adds to an error what a model can do about it.
func explain(err error) error {
	var advice string
	if failure, ok := errors.AsType[*client.ResultError](err); ok {
		advice = cmp.Or(adviceByOutcome[failure.Result.Outcome], adviceByReason[failure.Result.Reason])
	}
	switch {
	case errors.Is(err, client.ErrNotFound):
		advice = "Check the name, or make the session with session_open."
	case errors.Is(err, client.ErrNoSnapshot):
		advice = "Call snapshot_list to see the session's."
	case errors.Is(err, client.ErrUnavailable):
		advice = "Try again shortly. A command or a write may still take effect, so check before repeating it."
	case errors.Is(err, client.ErrInputFull):
		advice = "Wait for earlier calls to end."
	case errors.Is(err, client.ErrTooLarge):
		advice = adviceByReason[events.ReasonTooLarge]
	}
	if advice == "" {
		return err
	}
	return fmt.Errorf("%w\n%s", err, advice)
}

var adviceByOutcome = map[events.Outcome]string{
	events.OutcomeTimeout: "Give it a longer timeout, or run it in the background.",
	events.OutcomeLost:    "The sandbox went away, and this may have run in part. Check its effects before repeating it.",
}

var adviceByReason = map[string]string{
	events.ReasonSessionClosed:  "Call session_open to start it afresh, with an empty workspace.",
	events.ReasonUnknownProfile: "Leave out profile to get the default.",
	events.ReasonStartFailed:    "The files are kept, and the next call tries again.",
	events.ReasonDenied:         "The operator does not allow this. Keep within what the message says, or tell the user.",
	events.ReasonQuota:          "A quota is used up. Close or suspend a session of yours, or delete a snapshot, or try again later.",
	events.ReasonTooLarge:       "Work in smaller pieces, for example with write's append.",

	"no_match":      "Read the file again and copy the text exactly, white space included.",
	"many_matches":  "Add neighbouring lines to old until it occurs once.",
	"is_directory":  "Use list for a folder.",
	"not_directory": "Check each part of the path. Use read for a file.",
	"not_regular":   "Use bash for it.",
	"disk_full":     "Remove files to make room.",
	"oom_killed":    "The sandbox ran out of memory. Try a way that needs less.",
}
