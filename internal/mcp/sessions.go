package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

const maxSessions = 50

type sessionInfo struct {
	Session     string            `json:"session"`
	State       events.State      `json:"state"`
	Since       string            `json:"since"`
	Reason      string            `json:"reason,omitempty"`
	Message     string            `json:"message,omitempty"`
	Profile     string            `json:"profile"`
	Labels      map[string]string `json:"labels,omitempty"`
	OpenedAt    string            `json:"opened_at"`
	IdleTimeout string            `json:"idle_timeout" jsonschema:"How long without work until it sleeps; 0s is never"`
	DozeFor     string            `json:"doze_for,omitempty" jsonschema:"How long it then dozes, with its processes kept, before it suspends"`
	SuspendsAt  string            `json:"suspends_at,omitempty" jsonschema:"When its doze will end, and its processes with it, if nothing else happens"`
	MaxLifetime string            `json:"max_lifetime" jsonschema:"How long from opening until it is closed; 0s is never"`
	MaxAsleep   string            `json:"max_asleep" jsonschema:"How long it may sleep until it is closed; 0s is for ever"`
	ClosesAt    string            `json:"closes_at,omitempty" jsonschema:"When a timer will close it and delete its files, if nothing else happens"`
	WaitingFor  string            `json:"waiting_for,omitempty" jsonschema:"The commands that hold up a suspend or close, and every call behind it"`
	Moving      string            `json:"moving,omitempty" jsonschema:"Why it will suspend, and its processes end, at its next quiet moment"`
	Ephemeral   bool              `json:"ephemeral,omitempty" jsonschema:"It closes, and loses its files, where others would sleep"`
	Paused      bool              `json:"paused,omitempty" jsonschema:"Someone has paused it, and it may reject work until they resume it"`
	Hostname    string            `json:"hostname,omitempty"`
	CPU         string            `json:"cpu,omitempty"`
	Memory      string            `json:"memory,omitempty"`
}

func describe(s events.Status) sessionInfo {
	info := sessionInfo{
		Session: s.Session, State: s.State, Since: timestamp(s.ChangedAt), Reason: s.Reason, Message: s.Message,
		Profile: s.Profile, Labels: s.Labels, OpenedAt: timestamp(s.OpenedAt),
		IdleTimeout: s.IdleTimeout.String(), MaxLifetime: s.MaxLifetime.String(), MaxAsleep: s.MaxAsleep.String(),
		WaitingFor: describeWait(s.WaitingFor), Ephemeral: s.Ephemeral, Hostname: s.Hostname,
		CPU: string(s.Resources.CPU), Memory: s.Resources.Memory, Moving: s.Moving, Paused: s.Paused,
	}
	if s.DozeFor > 0 {
		info.DozeFor = s.DozeFor.String()
	}
	if !s.SuspendsAt.IsZero() {
		info.SuspendsAt = timestamp(s.SuspendsAt)
	}
	if !s.ClosesAt.IsZero() {
		info.ClosesAt = timestamp(s.ClosesAt)
	}
	return info
}

func describeWait(wait *events.Wait) string {
	return wait.Describe(func(work events.Work) string {
		if work.Source != source {
			return "" // The cancel tool reaches no other.
		}
		return fmt.Sprintf("id %q", work.ID)
	})
}

var sessionListTool = sdk.Tool{
	Name:        "session_list",
	Title:       "List sessions",
	Description: `List sessions in name order, up to 50 at a time. It wakes none.`,
	Annotations: readOnly,
}

type sessionListInput struct {
	States []events.State    `json:"states,omitempty" jsonschema:"Only sessions in one of these states, such as running, idle, dozing, suspended, failed or closed"`
	Labels map[string]string `json:"labels,omitempty" jsonschema:"Only sessions with all of these labels"`
	Search string            `json:"search,omitempty" jsonschema:"Only sessions with this text in their name, profile or labels"`
	After  string            `json:"after,omitempty" jsonschema:"Start behind the session of this name"`
}

type sessionListResult struct {
	Sessions []sessionInfo `json:"sessions"`
	Note     string        `json:"note,omitempty"`
}

func sessionList(ctx context.Context, c *call, in sessionListInput) (sessionListResult, error) {
	for _, state := range in.States {
		if !slices.Contains(events.States(), state) {
			return sessionListResult{}, fmt.Errorf("there is no state %.40q, only %s", state, events.States())
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r, size := sessionListResult{Sessions: []sessionInfo{}}, 0
	for status, err := range c.scope.Client.List(ctx, client.Filter{States: in.States, Labels: in.Labels, Search: in.Search, After: in.After, PageSize: maxSessions + 1}) {
		if err != nil {
			return r, err
		}
		if len(r.Sessions) == maxSessions || size >= pageSize {
			r.Note = fmt.Sprintf("There are more: call session_list with after %q.", r.Sessions[len(r.Sessions)-1].Session)
			break
		}
		info := describe(status)
		r.Sessions, size = append(r.Sessions, info), size+len(fmt.Sprint(info))
	}
	return r, nil
}

var sessionStatusTool = sdk.Tool{
	Name:        "session_status",
	Title:       "Describe a session",
	Description: `Get the session's state and timers, when it will close, what holds it up, and the cause if it has failed. It does not wake the sandbox.`,
	Annotations: readOnly,
}

func sessionStatus(ctx context.Context, c *call, _ target) (sessionInfo, error) {
	status, err := c.status(ctx)
	return describe(status), err
}

var sessionOpenTool = sdk.Tool{
	Name:  "session_open",
	Title: "Open a session",
	Description: `Open the session with settings of your choice, change those of an open one, or start a closed one afresh. ` +
		`For a new session with the defaults you need not call it: bash and write open one. ` +
		`Unless it is ephemeral, or you or the operator set max_lifetime or max_asleep, it lasts until it is closed.`,
	// It replaces settings, and its timers delete the files.
	Annotations: destructiveOnce,
}

type sessionOpenInput struct {
	target
	Profile     string            `json:"profile,omitempty" jsonschema:"The kind of sandbox, by a name that the operator gave it"`
	From        string            `json:"from,omitempty" jsonschema:"A snapshot's id or name. A new session starts with a copy of its files and env, which is how to fork one"`
	IdleTimeout string            `json:"idle_timeout,omitempty" jsonschema:"Sleep after this long without work, such as 90s or 10m"`
	DozeFor     string            `json:"doze_for,omitempty" jsonschema:"Then doze this long before suspending, such as 1h. A dozing sandbox keeps its processes, frozen, and wakes at once"`
	MaxLifetime string            `json:"max_lifetime,omitempty" jsonschema:"Close it and delete its files this long after it was first opened, even in use, such as 8h or 14d"`
	MaxAsleep   string            `json:"max_asleep,omitempty" jsonschema:"Close it and delete its files once it has slept this long, such as 30d"`
	CPU         string            `json:"cpu,omitempty" jsonschema:"Cores, such as 2 or 500m, up to the operator's limit"`
	Memory      string            `json:"memory,omitempty" jsonschema:"Such as 512Mi or 2Gi, up to the operator's limit"`
	Env         map[string]string `json:"env,omitempty" jsonschema:"Variables for every command. They are logged, so not for secrets"`
	Labels      map[string]string `json:"labels,omitempty" jsonschema:"Labels to find the session by"`
}

func sessionOpen(ctx context.Context, c *call, in sessionOpenInput) (sessionInfo, error) {
	request := &events.SessionOpen{Profile: in.Profile, From: in.From, Env: in.Env, Labels: in.Labels}
	if in.CPU+in.Memory != "" {
		request.Resources = &events.Resources{CPU: events.Cores(in.CPU), Memory: in.Memory}
	}
	if err := cmp.Or(
		setTimer(&request.IdleTimeout, "idle_timeout", in.IdleTimeout),
		setTimer(&request.DozeFor, "doze_for", in.DozeFor),
		setTimer(&request.MaxLifetime, "max_lifetime", in.MaxLifetime),
		setTimer(&request.MaxAsleep, "max_asleep", in.MaxAsleep),
	); err != nil {
		return sessionInfo{}, err
	}
	if _, err := c.do(ctx, request); err != nil {
		return sessionInfo{}, err
	}
	return sessionStatus(ctx, c, in.target)
}

func setTimer(into **events.Duration, name, text string) error {
	if text == "" {
		return nil
	}
	*into = new(events.Duration)
	if err := (*into).UnmarshalText([]byte(text)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

const aboutForce = `It waits for running commands, background ones too, so cancel a server first or set force.`

var sessionSuspendTool = sdk.Tool{
	Name:  "session_suspend",
	Title: "Suspend a session",
	Description: `Put the sandbox to sleep now, which frees its resources. Files are kept, processes end unless you set doze, and the next call wakes it. ` +
		aboutForce,
	Annotations: destructiveOnce,
}

var sessionCloseTool = sdk.Tool{
	Name:  "session_close",
	Title: "Close a session",
	Description: `Delete the sandbox and all of its files, for good. ` +
		aboutForce,
	Annotations: destructiveOnce,
}

type stopInput struct {
	target
	Force bool `json:"force,omitempty" jsonschema:"Cancel running commands instead of waiting for them"`
}

type suspendInput struct {
	stopInput
	Doze bool `json:"doze,omitempty" jsonschema:"Freeze its processes until the next call, for as long as doze_for. With force, running commands are frozen too, and not cancelled"`
}

func sessionSuspend(ctx context.Context, c *call, in suspendInput) (sessionInfo, error) {
	request := &events.SessionSuspend{Force: in.Force}
	if in.Doze {
		request.Depth = events.DepthDoze
	}
	return stop(ctx, c, request)
}

func sessionClose(ctx context.Context, c *call, in stopInput) (sessionInfo, error) {
	return stop(ctx, c, &events.SessionClose{Force: in.Force})
}

func stop(ctx context.Context, c *call, request events.Request) (sessionInfo, error) {
	if _, err := c.status(ctx); err != nil {
		return sessionInfo{}, err
	}
	// A closed session is as stopped as can be, and the advice to open it would mislead.
	if result, err := c.do(ctx, request); err != nil && result.Reason != events.ReasonSessionClosed {
		return sessionInfo{}, err
	}
	return sessionStatus(ctx, c, target{})
}
