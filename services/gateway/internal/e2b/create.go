package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	defaultTimeout = 300
	maxForks       = 20
	// source is that of the event that opens a sandbox's session.
	source = "lullwake-e2b"
)

type newSandbox struct {
	TemplateID      string            `json:"templateID"`
	Timeout         *int32            `json:"timeout"`
	Metadata        map[string]string `json:"metadata"`
	EnvVars         map[string]string `json:"envVars"`
	AutoPause       bool              `json:"autoPause"`
	AutoPauseMemory *bool             `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	Internet *bool   `json:"allow_internet_access"`
	Network  network `json:"network"`
	// Secure has no effect at E2B either: every sandbox has a token.
	Secure bool `json:"secure"`

	MCP          map[string]any `json:"mcp"`
	IAM          map[string]any `json:"iam"`
	VolumeMounts []any          `json:"volumeMounts"`
}

func (n newSandbox) check() error {
	switch {
	case n.MCP != nil:
		return unsupported("mcp is not supported: list MCP servers under the profile's servers, or use the gateway's own /mcp")
	case len(n.IAM) > 0:
		return unsupported("iam is not supported: a credential route in the profile's egress adds a secret that the sandbox never sees")
	case len(n.VolumeMounts) > 0:
		return unsupported("volumeMounts are not supported: mount volumes in the profile's SandboxTemplate, or start from a snapshot")
	case n.AutoResume.Enabled && !n.AutoPause:
		return problem.BadRequest("autoResume needs autoPause")
	}
	return nil
}

func (n newSandbox) atDeadline() string {
	if !n.AutoPause {
		return events.ThenClose
	}
	return depth(n.AutoPauseMemory)
}

// depth is that of a pause, which keeps processes unless memory is false.
func depth(memory *bool) string {
	if memory != nil && !*memory {
		return events.DepthSuspend
	}
	return events.DepthDoze
}

// lifetime reads the timeout of a new sandbox.
func lifetime(timeout *int32) (*events.Duration, error) {
	if timeout != nil && *timeout < 1 {
		return nil, problem.BadRequest("timeout must be at least 1 second, not %d", *timeout)
	}
	return seconds(*cmp.Or(timeout, new(int32(defaultTimeout)))), nil
}

// deadline gives a sandbox that resumes by itself its first timeout again, and at least the default.
func deadline(after *events.Duration, then string) *events.Deadline {
	return &events.Deadline{After: after, Then: then, OnAutoResume: new(max(*after, *seconds(defaultTimeout)))}
}

// seconds is never zero, which to E2B means now and to Lullwake never.
func seconds(n int32) *events.Duration {
	return new(events.Duration(max(time.Duration(n)*time.Second, time.Millisecond)))
}

func (c *Call) create() error {
	var request newSandbox
	if err := c.read(&request); err != nil {
		return err
	}
	after, err := lifetime(request.Timeout)
	if err := cmp.Or(err, request.check()); err != nil {
		return err
	}
	from, err := c.template(cmp.Or(request.TemplateID, baseTemplate))
	if err != nil {
		return err
	}
	open := &events.SessionOpen{
		Profile: from.profile.Name, From: from.snapshot, Env: request.EnvVars,
		// Its processes run until its deadline, unless the profile limits that.
		IdleTimeout: new(events.Duration(from.profile.Limits.IdleTimeout)),
		Deadline:    deadline(after, request.atDeadline()), AutoResume: &request.AutoResume.Enabled,
	}
	open.Labels, open.Annotations = splitMetadata(request.Metadata)
	if from.name != from.profile.Name {
		open.Annotations[templateNote] = from.name
	}
	if err := c.applyNetwork(request, from.profile, open.Annotations); err != nil {
		return err
	}
	made, err := c.open(open)
	if err != nil {
		return err
	}
	return c.Reply(http.StatusCreated, made)
}

// open returns once the sandbox can be used.
func (c *Call) open(request *events.SessionOpen) (handle, error) {
	name, id, key := newID(c.Tenant()), uuid.NewString(), c.R.Header.Get("Idempotency-Key")
	if key != "" {
		name, id = idFor(c.Tenant(), key, c.Secret), "create"
	}
	session, err := c.Session(name)
	if err != nil {
		return handle{}, err
	}
	e, err := events.New(source, id, request)
	if err != nil {
		return handle{}, err
	}
	work, err := session.Send(c.R.Context(), e)
	if err != nil {
		return handle{}, err
	}
	// The sandbox starts meanwhile.
	pass, unenrolled := c.Enrol(c.R.Context(), name)
	result, err := work.Wait(c.R.Context())
	var status events.Status
	if err = cmp.Or(err, result.Err(), unenrolled); err == nil {
		_, status, err = c.sandboxNamed(name)
	}
	switch {
	case err == nil:
		return c.handle(status, pass), nil
	case key == "":
		c.discard(session, result)
	case result.Reason == events.ReasonIDReused:
		err = problem.New(http.StatusConflict, result.Reason, "the Idempotency-Key has been used with other options")
	case isGone(err):
		err = problem.New(http.StatusConflict, events.ReasonSessionClosed, "the sandbox that was made with this Idempotency-Key has ended; use a new key")
	}
	return handle{}, err
}

// discard closes a sandbox whose id nobody has been told. If that fails, its deadline remains.
func (c *Call) discard(session *client.Session, opening client.Result) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.R.Context()), askTimeout)
	defer cancel()
	if opening.Outcome == events.OutcomeRejected {
		if _, err := session.Status(ctx); errors.Is(err, client.ErrNotFound) {
			return
		}
	}
	if work, err := session.Start(ctx, &events.SessionClose{Force: true}); err == nil {
		work.Close()
	}
}

type forked struct {
	Sandbox *handle  `json:"sandbox,omitempty"`
	Error   *failure `json:"error,omitempty"`
}

func (c *Call) fork() error {
	request := struct {
		Timeout *int32 `json:"timeout"`
		Count   int    `json:"count"`
	}{Count: 1}
	if err := c.read(&request); err != nil {
		return err
	}
	after, err := lifetime(request.Timeout)
	if err != nil {
		return err
	}
	if request.Count < 1 || request.Count > maxForks {
		return problem.BadRequest("count must be from 1 to %d, not %d", maxForks, request.Count)
	}
	session, status, err := c.sandbox()
	if err != nil {
		return err
	}
	names, forks := make([]string, request.Count), make([]*client.Session, request.Count)
	for i := range names {
		names[i] = newID(c.Tenant())
		if forks[i], err = c.Session(names[i]); err != nil {
			return err
		}
	}
	results, err := session.Fork(c.R.Context(), likeOf(status, after), names...)
	if results == nil {
		return err
	}
	answers := make([]forked, len(names))
	var answering sync.WaitGroup
	for i, result := range results {
		answering.Go(func() {
			made, failed := c.adopt(names[i], result, err)
			if failed == nil {
				answers[i].Sandbox = &made
				return
			}
			c.discard(forks[i], result)
			p := c.Explain(failed)
			answers[i].Error = &failure{p.Status, p.Detail}
		})
	}
	answering.Wait()
	return c.Reply(http.StatusCreated, answers)
}

// likeOf opens a session with the settings of another, and a time of its own.
func likeOf(status events.Status, after *events.Duration) events.SessionOpen {
	open := events.SessionOpen{
		Labels: status.Labels, Annotations: status.Annotations, IdleTimeout: &status.IdleTimeout,
		Deadline: deadline(after, ""), AutoResume: &status.AutoResume,
	}
	if status.Deadline != nil {
		open.Deadline.Then = status.Deadline.Then
	}
	if status.Resources != (events.Resources{}) {
		open.Resources = &status.Resources
	}
	return open
}

// adopt gives a fork its tokens. unanswered is why it has no result, if it has none.
func (c *Call) adopt(name string, result client.Result, unanswered error) (handle, error) {
	if result.Outcome == "" {
		return handle{}, unanswered
	} else if err := result.Err(); err != nil {
		return handle{}, err
	}
	pass, err := c.Enrol(c.R.Context(), name)
	if err != nil {
		return handle{}, err
	}
	_, status, err := c.sandboxNamed(name)
	return c.handle(status, pass), err
}
