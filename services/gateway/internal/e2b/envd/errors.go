package envd

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// Programs catch errors by type, and the SDKs choose that by status or by Connect's code.

const (
	reasonNotDirectory = "not_directory"
	// reasonIncomplete is for an answer that would have a gap.
	reasonIncomplete = "incomplete"
	// checkPatience bounds the question whether a sandbox is still there.
	checkPatience = 30 * time.Second
)

// badArguments are the reasons that E2B blames on the caller.
var badArguments = []string{"is_directory", reasonNotDirectory, "not_regular", "not_empty", events.ReasonInputClosed}

var codeByReason = map[string]connect.Code{
	events.ReasonUnsupported:   connect.CodeUnimplemented,
	events.ReasonAlreadyExists: connect.CodeAlreadyExists,
	events.ReasonExpired:       connect.CodeDeadlineExceeded,
	reasonIncomplete:           connect.CodeDataLoss,
}

var codeByStatus = map[int]connect.Code{
	http.StatusBadRequest:            connect.CodeInvalidArgument,
	http.StatusUnauthorized:          connect.CodeUnauthenticated,
	http.StatusForbidden:             connect.CodePermissionDenied,
	http.StatusNotFound:              connect.CodeNotFound,
	http.StatusConflict:              connect.CodeFailedPrecondition,
	http.StatusRequestEntityTooLarge: connect.CodeInvalidArgument,
	http.StatusTooManyRequests:       connect.CodeResourceExhausted,
	http.StatusBadGateway:            connect.CodeUnavailable,
	http.StatusServiceUnavailable:    connect.CodeUnavailable,
	http.StatusGatewayTimeout:        connect.CodeDeadlineExceeded,
}

var errStopping = problem.New(http.StatusServiceUnavailable, "unavailable", "the gateway is stopping; connect again")

func rpcError(p *problem.Problem) *connect.Error {
	return connect.NewError(cmp.Or(codeByReason[p.Code], codeByStatus[p.Status], connect.CodeInternal), p)
}

// explain keeps 502 for a sandbox that is gone or paused, which is what an SDK takes it for.
func (c *call) explain(err error) error {
	explained := c.Explain(err)
	p, known := errors.AsType[*problem.Problem](explained)
	failed, ran := errors.AsType[*client.ResultError](err)
	switch {
	case !known || !ran || failed.Result.Outcome == events.OutcomeRejected:
		return explained
	case slices.Contains(badArguments, p.Code):
		return problem.New(http.StatusBadRequest, p.Code, "%s", p.Detail)
	case p.Status == http.StatusBadGateway:
		return cmp.Or(c.endedBy(failed.Result), error(problem.New(http.StatusInternalServerError, p.Code, "%s", p.Detail)))
	}
	return p
}

// endedBy returns the error for a sandbox that is gone or paused, if that is what cut some work short.
func (c *call) endedBy(result events.Result) error {
	if result.Outcome != events.OutcomeCancelled && result.Outcome != events.OutcomeLost {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), checkPatience)
	defer cancel()
	// The status would not show a close that is under way, whereas an event waits for that.
	probe, _ := c.Session.Limited(events.ScopeExec).Passive().Do(ctx, &events.ProcessList{})
	if err := probe.Err(); errors.Is(err, client.ErrSessionClosed) {
		return c.Explain(err)
	}
	if status, err := c.Session.Status(ctx); err == nil && status.Paused {
		return c.Explain(client.ErrPaused)
	}
	return nil
}

// failedAs reports whether err is a result with one of the reasons.
func failedAs(err error, reasons ...string) bool {
	failed, ok := errors.AsType[*client.ResultError](err)
	return ok && slices.Contains(reasons, failed.Result.Reason)
}

func notFound(format string, args ...any) error {
	return problem.New(http.StatusNotFound, events.ReasonNotFound, format, args...)
}

func incomplete(format string, args ...any) error {
	return problem.New(http.StatusInternalServerError, reasonIncomplete, format, args...)
}
