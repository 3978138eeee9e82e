package envd

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/e2b/envd/spec"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// start runs a command that outlives the call, until the call's deadline if it has one.
func (c *call) start(ctx context.Context, in *spec.StartRequest, send func(*spec.ProcessNews) error) error {
	program := in.GetProcess()
	request := &events.Exec{
		Command: events.Command{Argv: slices.Concat([]string{program.GetCmd()}, program.GetArgs())},
		Cwd:     c.path(program.GetCwd()), Env: program.GetEnvs(), Tag: in.GetTag(),
		StdinOpen: in.Stdin == nil || in.GetStdin(), Background: true, Queue: overtake,
	}
	if in.GetPty() != nil {
		request.TTY = sizeOf(in.GetPty())
	}
	// Connect has refused a header that is no number.
	if ms, _ := strconv.ParseInt(c.r.Header.Get("Connect-Timeout-Ms"), 10, 64); ms > 0 {
		request.Timeout = new(events.Duration(time.Duration(ms) * time.Millisecond))
	}
	if err := c.unwrapLine(ctx, request); err != nil {
		return err
	}
	work, err := c.Session.Start(ctx, request)
	if err != nil {
		return err
	}
	r := &relay{call: c, work: work, terminal: request.TTY != nil, send: send}
	if err = r.run(ctx); !r.announced && !r.ended {
		// Its caller has an error and no pid, so it must not start later.
		work.Abandon(ctx)
	}
	return err
}

// loginShell is what the SDKs put before a line.
var loginShell = []string{"/bin/bash", "-l", "-c"}

// unwrapLine sends an SDK's line as any other client does, if there are rules for commands. They then
// judge the line alone, and neither a login file nor a builtin of bash's runs what they have not seen.
func (c *call) unwrapLine(ctx context.Context, request *events.Exec) error {
	argv := request.Command.Argv
	if !slices.Equal(argv[:len(argv)-1], loginShell) {
		return nil
	}
	judged, err := c.profileIs(ctx, func(p catalog.Profile) bool { return p.Tools.JudgesCommands() })
	if judged {
		request.Command, request.PreferBash = events.Command{Line: argv[len(argv)-1]}, true
	}
	return err
}

// connect follows a running command from now on.
func (c *call) connect(ctx context.Context, in *spec.ProcessRequest, send func(*spec.ProcessNews) error) error {
	now, err := c.Session.LastSequence(ctx)
	if err != nil {
		return err
	}
	p, err := c.find(ctx, in.GetProcess())
	if err != nil {
		return err
	}
	r := &relay{call: c, work: c.Session.Attach(p.Source, p.ID), terminal: p.TTY, after: now, send: send}
	if err := r.announce(p.PID); err != nil {
		return err
	}
	return r.run(ctx)
}

func sizeOf(terminal *spec.Terminal) *events.TTY {
	return &events.TTY{Rows: int64(terminal.GetSize().GetRows()), Cols: int64(terminal.GetSize().GetCols())}
}

// processes lists those of one kind.
func (c *call) processes(ctx context.Context, request events.ProcessList, kind string) ([]events.Process, error) {
	result, err := c.do(ctx, &request)
	if err == nil && result.Truncated != nil && *result.Truncated {
		err = incomplete("the list of processes is too long to send")
	}
	return slices.DeleteFunc(result.Processes, func(p events.Process) bool { return p.Kind != kind }), err
}

func (c *call) list(ctx context.Context, _ *spec.Nothing) (*spec.ProcessList, error) {
	running, err := c.processes(ctx, events.ProcessList{Env: true}, events.ProcessCommand)
	list := &spec.ProcessList{}
	for _, p := range running {
		program := &spec.Program{Envs: p.Env, Cwd: &p.Cwd}
		if len(p.Args) > 0 {
			program.Cmd, program.Args = p.Args[0], p.Args[1:]
		}
		list.Processes = append(list.Processes, &spec.ProcessList_Row{Config: program, Pid: uint32(p.PID), Tag: p.Tag})
	}
	return list, err
}

// find returns the oldest running command that fits.
func (c *call) find(ctx context.Context, selector *spec.Selector) (events.Process, error) {
	if selector.GetBy() == nil {
		return events.Process{}, problem.BadRequest("give the process's pid or tag")
	}
	running, err := c.processes(ctx, events.ProcessList{}, events.ProcessCommand)
	if err != nil {
		return events.Process{}, err
	}
	for _, p := range running {
		if uint32(p.PID) == selector.GetPid() || p.Tag != "" && p.Tag == selector.GetTag() {
			c.remember(p.PID, p.Source, p.ID)
			return p, nil
		}
	}
	return events.Process{}, noProcess(selector)
}

func noProcess(selector *spec.Selector) error {
	if tag := selector.GetTag(); tag != "" {
		return notFound("no running command has the tag %.100q", tag)
	}
	return notFound("no running command has the pid %d", selector.GetPid())
}

type (
	pidKey struct {
		session events.Address
		pid     int
	}
	workName struct{ source, id string }
)

// remember leaves out an id that someone chose, since a later session of this name may use it again.
func (c *call) remember(pid int, source, id string) {
	if uuid.Validate(id) == nil {
		c.commands.Add(pidKey{c.Session.Address(), pid}, workName{source, id})
	}
}

// steer calls do with the command that a selector names.
func (c *call) steer(ctx context.Context, selector *spec.Selector, do func(*client.Work) error) (*spec.Nothing, error) {
	gone := func(err error) bool { return errors.Is(err, client.ErrEnded) || failedAs(err, events.ReasonNotFound) }
	key := pidKey{c.Session.Address(), int(selector.GetPid())}
	if known, ok := c.commands.Get(key); ok {
		name := known.(workName)
		if err := do(c.Session.Attach(name.source, name.id)); !gone(err) {
			return &spec.Nothing{}, err
		}
		c.commands.Remove(key)
	}
	p, err := c.find(ctx, selector)
	if err == nil {
		err = do(c.Session.Attach(p.Source, p.ID))
	}
	if gone(err) {
		err = noProcess(selector)
	}
	return &spec.Nothing{}, err
}

var signalNames = map[spec.Signal]string{spec.Signal_SIGNAL_SIGKILL: "KILL", spec.Signal_SIGNAL_SIGTERM: "TERM"}

func (c *call) signal(ctx context.Context, in *spec.SignalRequest) (*spec.Nothing, error) {
	name, known := signalNames[in.GetSignal()]
	if !known {
		return nil, problem.BadRequest("the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL")
	}
	return c.steer(ctx, in.GetProcess(), func(work *client.Work) error { return work.Signal(ctx, name) })
}
