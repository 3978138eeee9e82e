package e2b

import (
	"cmp"
	"net/http"
	"time"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

type connection struct {
	Timeout *int32 `json:"timeout"`
	Memory  *bool  `json:"memory"`
}

func (c *Call) connect() error {
	var request connection
	if err := c.read(&request); err != nil {
		return err
	}
	session, status, err := c.sandbox()
	if err != nil {
		return err
	}
	return c.join(session, status, request, "")
}

// resume is what connect has replaced.
func (c *Call) resume() error {
	var request struct {
		connection
		AutoPause *bool `json:"autoPause"`
	}
	if err := c.read(&request); err != nil {
		return err
	}
	session, status, err := c.sandbox()
	switch {
	case err != nil:
		return err
	case !status.Paused:
		return problem.New(http.StatusConflict, events.ReasonConflict, "the sandbox is already running")
	case request.AutoPause == nil:
		return c.join(session, status, request.connection, "")
	}
	return c.join(session, status, request.connection, newSandbox{AutoPause: *request.AutoPause}.atDeadline())
}

// join gives a sandbox at least the time that is asked for, resumes it, and answers with its tokens.
// A session with no deadline gets none.
func (c *Call) join(session *client.Session, status events.Status, request connection, then string) error {
	timeout := *cmp.Or(request.Timeout, new(int32(defaultTimeout)))
	if timeout < 0 || timeout == 0 && status.Paused {
		return problem.BadRequest("timeout must be at least 1 second, not %d", timeout)
	}
	longer := &events.Deadline{After: seconds(timeout), Extend: true, Then: then}
	wanted := request.Timeout != nil || c.Scopes().Has(events.ScopeManage)
	if wanted && status.Deadline != nil && time.Until(status.Deadline.At) < time.Duration(*longer.After) {
		if _, err := c.do(session, &events.SessionOpen{Deadline: longer}); err != nil {
			return err
		}
	}
	code := http.StatusOK
	if status.Paused {
		if err := c.wake(session, depth(request.Memory)); err != nil {
			return err
		}
		code = http.StatusCreated
	}
	pass, err := c.Enrol(c.R.Context(), status.Session)
	if err != nil {
		return err
	}
	joined := c.handle(status, pass)
	if err := c.RecordToken(joined.AccessToken); err != nil {
		return err
	}
	return c.Reply(code, joined)
}

func (c *Call) wake(session *client.Session, from string) error {
	if from == events.DepthSuspend {
		if _, err := c.do(session, &events.SessionSuspend{Force: true}); err != nil {
			return err
		}
	}
	_, err := c.do(session, &events.SessionWake{Resume: true})
	return err
}

func (c *Call) pause() error {
	var request struct {
		Memory *bool `json:"memory"`
	}
	if err := c.read(&request); err != nil {
		return err
	}
	session, status, err := c.sandbox()
	if err != nil {
		return err
	}
	if status.Paused {
		return errPaused
	}
	if _, err := c.do(session, &events.SessionSuspend{Force: true, Pause: true, Depth: depth(request.Memory)}); err != nil {
		return err
	}
	return c.done()
}

func (c *Call) kill() error {
	session, _, err := c.sandbox()
	if err != nil {
		return err
	}
	if _, err := c.do(session, &events.SessionClose{Force: true}); err != nil {
		return err
	}
	return c.done()
}

func (c *Call) setTimeout() error {
	var request struct {
		Timeout *int32 `json:"timeout"`
	}
	if err := c.read(&request); err != nil {
		return err
	}
	if request.Timeout == nil {
		return problem.BadRequest("give timeout, in seconds")
	}
	return c.moveDeadline(*request.Timeout, false)
}

func (c *Call) refresh() error {
	request := struct {
		Duration int32 `json:"duration"`
	}{defaultTimeout}
	if err := c.read(&request); err != nil {
		return err
	}
	return c.moveDeadline(request.Duration, true)
}

func (c *Call) moveDeadline(timeout int32, extend bool) error {
	if timeout < 0 {
		return problem.BadRequest("the time must not be negative")
	}
	session, status, err := c.sandbox()
	if err != nil {
		return err
	}
	if status.Paused {
		return notFound("the sandbox was not found running: it is paused, and connect resumes it with a new timeout")
	}
	if _, err := c.do(session, &events.SessionOpen{Deadline: &events.Deadline{After: seconds(timeout), Extend: extend}}); err != nil {
		return err
	}
	return c.done()
}
