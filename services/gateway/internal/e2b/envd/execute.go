package envd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// Programs take each message of output for whole prints, so it is gathered as Jupyter does: for
// printWindow, or up to maxPrinted bytes.
const (
	printWindow = 200 * time.Millisecond
	maxPrinted  = 256 << 10
)

// resultFields are the SDKs' names for the forms of a display.
var resultFields = map[string]string{
	"text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex",
	"image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf",
	"application/json": "json", "application/javascript": "javascript",
	events.MIMEColumns: "data", "e2b/data": "data", "e2b/chart": "chart",
}

// line is one message of an execution.
type line map[string]any

// execute interrupts the code if the client hangs up, which is how an SDK ends it at a timeout.
func (c *call) execute() error {
	request, err := c.readExecution()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.r.Context())
	defer cancel()
	work, err := c.Session.Start(ctx, request)
	if err != nil {
		return err
	}
	e := &execution{call: c}
	end := e.await(follow(ctx, work, 0))
	if end.Outcome == "" {
		work.Abandon(ctx)
		return end.err
	}
	if !e.begun && end.Outcome == events.OutcomeRejected {
		return end.Err()
	}
	// Breaking off is what makes an SDK ask whether the sandbox is still there.
	if failure := end.Err(); errors.Is(failure, client.ErrSessionClosed) || errors.Is(failure, client.ErrPaused) {
		return failure
	} else if err := c.endedBy(end.Result.Result); err != nil {
		return err
	}
	return e.write(linesOf(end)...)
}

func (c *call) readExecution() (request *events.CodeRun, err error) {
	var in struct {
		Code, Language string
		ContextID      string            `json:"context_id"`
		Env            map[string]string `json:"env_vars"`
	}
	if err := c.readJSON(&in); err != nil {
		return nil, err
	}
	request = &events.CodeRun{Code: in.Code, Env: in.Env, Values: true, Queue: overtake}
	switch {
	case in.ContextID != "" && in.Language != "":
		err = problem.BadRequest("give a context or a language, not both")
	case in.ContextID != "":
		request.Interpreter, err = c.interpreter(c.r.Context(), in.ContextID)
	default:
		request.Language, err = languageOf(in.Language)
	}
	return request, err
}

// execution is the response to code that runs.
type execution struct {
	*call
	begun   bool
	printed chunk
}

// await passes on output until the code has ended. The response begins after a printWindow, which
// gives a rejection time to be its status.
func (e *execution) await(output <-chan chunk, ended <-chan ending) ending {
	var keepAlive <-chan time.Time
	// Python's SDK times each read, so it would never time out.
	if !strings.Contains(strings.ToLower(e.r.UserAgent()), "python") {
		keepAlive = time.Tick(maxQuiet)
	}
	for due := time.After(printWindow); ; {
		var err error
		select {
		case next := <-output:
			if len(e.printed.bytes) > 0 && next.stream != e.printed.stream || len(e.printed.bytes) >= maxPrinted {
				err = e.write()
			}
			if e.printed = (chunk{next.stream, append(e.printed.bytes, next.bytes...)}); due == nil {
				due = time.After(printWindow)
			}
		case <-due:
			due, err = nil, e.write()
		case <-keepAlive:
			err = e.write(line{"type": "keepalive"})
		case end := <-ended:
			return end
		}
		if err != nil {
			return ending{err: err}
		}
	}
}

// write sends what has been printed, and then some lines.
func (e *execution) write(lines ...line) error {
	if !e.begun {
		e.begun = true
		e.w.Header().Set("Content-Type", "application/x-ndjson")
		e.w.Header().Set("X-Content-Type-Options", "nosniff")
		e.w.Header().Set("X-Accel-Buffering", "no")
	}
	if len(e.printed.bytes) > 0 {
		lines = append([]line{{"type": e.printed.stream, "text": string(e.printed.bytes), "timestamp": time.Now().UnixNano()}}, lines...)
		e.printed.bytes = e.printed.bytes[:0]
	}
	for _, l := range lines {
		if err := json.NewEncoder(e.w).Encode(l); err != nil {
			return err
		}
	}
	return http.NewResponseController(e.w).Flush()
}

func linesOf(end ending) (lines []line) {
	if end.ExecutionCount > 0 {
		lines = append(lines, line{"type": "number_of_executions", "execution_count": end.ExecutionCount})
	}
	for i, display := range end.Results {
		lines = append(lines, resultOf(display, end.MainResult != nil && *end.MainResult == i))
	}
	if failure := errorOf(end); failure != nil {
		lines = append(lines, line{"type": "error", "name": failure.Name, "value": failure.Value, "traceback": failure.Traceback})
	}
	return append(lines, line{"type": "end_of_execution"})
}

func resultOf(display events.Display, main bool) line {
	result, extra := line{"type": "result", "is_main_result": main}, events.Display{}
	for mimeType, form := range display {
		if field, known := resultFields[mimeType]; known {
			result[field] = form
		} else {
			extra[mimeType] = form
		}
	}
	// E2B gives a string without its quotes.
	if text := display.Text("text/plain"); len(text) > 1 && (text[0] == '\'' || text[0] == '"') && text[len(text)-1] == text[0] {
		result["text"] = text[1 : len(text)-1]
	}
	if len(extra) > 0 {
		result["extra"] = extra
	}
	return result
}

// errorOf names by its reason a failure that is no exception. An answer with a gap is one too.
func errorOf(end ending) *events.CodeError {
	switch {
	case end.Error != nil && end.Reason == events.ReasonException:
		return end.Error
	case end.Outcome == events.OutcomeFailed && end.Reason == "" && end.ExitCode != nil:
		return &events.CodeError{Name: "exit_status", Value: strconv.Itoa(*end.ExitCode)}
	case end.Outcome != events.OutcomeOK:
		return &events.CodeError{Name: cmp.Or(end.Reason, string(end.Outcome)), Value: end.Message}
	case end.err != nil:
		return &events.CodeError{Name: reasonIncomplete, Value: end.err.Error()}
	case end.Capped:
		return &events.CodeError{Name: reasonIncomplete, Value: "the code printed more than its profile's maxOutput, so the rest is missing"}
	case end.ResultsOmitted > 0:
		return &events.CodeError{Name: reasonIncomplete, Value: fmt.Sprintf("%d results were left out for their size", end.ResultsOmitted)}
	}
	return nil
}
