package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) openCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "open SESSION",
		Short: "Open a session, start a closed one afresh, or change an open one's settings",
		Args:  takes(1, 1),
	}
	request := openFlags(cmd)
	cmd.Flags().StringVar(&request.From, "from", "", "start a new session with the files, env and profile of this `snapshot`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("from", a.completeSnapshot))
	cmd.RunE = a.changeSession(request, "open")
	return cmd
}

// openFlags gives a command the flags that fill in a session.open.
func openFlags(cmd *cobra.Command) *events.SessionOpen {
	var request events.SessionOpen
	var resources events.Resources
	var deadline events.Deadline
	var autoResume bool
	cmd.PreRun = func(*cobra.Command, []string) {
		if resources != (events.Resources{}) {
			request.Resources = &resources
		}
		if deadline != (events.Deadline{}) {
			request.Deadline = &deadline
		}
		if cmd.Flags().Changed("auto-resume") {
			request.AutoResume = &autoResume
		}
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Profile, "profile", "", "`name` of the profile (default the tenant's, or for a fork its origin's)")
	flags.Var(durationFlag(&request.IdleTimeout), "idle-timeout", "sleep after this long without work; 0 is never")
	flags.Var(durationFlag(&request.DozeFor), "doze-for", "then doze this long, with processes frozen, before suspending; 0 suspends at once")
	flags.Var(durationFlag(&request.MaxLifetime), "max-lifetime", "close this long after opening; 0 is never")
	flags.Var(durationFlag(&request.MaxAsleep), "max-asleep", "close once it has slept this long; 0 is never")
	flags.Var(durationFlag(&deadline.After), "deadline", "close or pause this long from now, however busy; 0 is never")
	flags.StringVar(&deadline.Then, "at-deadline", "", "`action` at the deadline: close, as at first, or pause by doze or suspend")
	flags.BoolVar(&autoResume, "auto-resume", false, "let any use end a pause")
	flags.StringVar((*string)(&resources.CPU), "cpu", "", "`cores` for the sandbox, such as 2 or 500m, up to the profile's limit")
	flags.StringVar(&resources.Memory, "memory", "", "`size` of the sandbox's memory, such as 512Mi or 2Gi, up to the profile's limit")
	flags.VarP(pairsFlag(&request.Env), "env", "e", "set a variable for every command, not for secrets; may be repeated")
	flags.VarP(pairsFlag(&request.Labels), "label", "l", "set a label; may be repeated")
	flags.Var(pairsFlag(&request.Annotations), "annotation", "set an annotation, which may be any text; may be repeated")
	flags.Var(volumesFlag(&request.Volumes), "volume", "add a volume to a new session, as data=10Gi[,class=NAME][,mode=ReadWriteOncePod]; may be repeated")
	flags.Var(containerEnvFlag(&request.ContainerEnv), "container-env", "set a variable of a new session's container, not for secrets; may be repeated")
	return &request
}

func (a *app) suspendCommand() *cobra.Command {
	var request events.SessionSuspend
	cmd := a.stopCommand("suspend", "Suspend a session once its work is done, keeping its workspace", &request, &request.Force, "suspended")
	cmd.Flags().BoolVar(&request.Pause, "pause", false, "also lift the deadline, and reject work until 'lullwake wake --resume'")
	doze := cmd.Flags().Bool("doze", false, "only doze, which keeps processes frozen until the next wake; --force then freezes running work too")
	cmd.PreRun = func(*cobra.Command, []string) {
		if *doze {
			request.Depth = events.DepthDoze
		}
	}
	return cmd
}

func (a *app) closeCommand() *cobra.Command {
	var request events.SessionClose
	return a.stopCommand("close", "Delete a session's sandbox and workspace once its work is done", &request, &request.Force, "closed")
}

func (a *app) stopCommand(name, short string, request events.Request, force *bool, reached string) *cobra.Command {
	cmd := &cobra.Command{Use: name + " SESSION", Short: short, Args: takes(1, 1), RunE: a.changeSession(request, reached)}
	cmd.Flags().BoolVarP(force, "force", "f", false, "cancel running work instead of waiting for it")
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	var request events.Cancel
	cmd := &cobra.Command{
		Use:   "cancel SESSION ID",
		Short: "Stop queued or running work, or an alarm",
		Args:  takes(2, 2),
		RunE: a.withSession(func(ctx context.Context, s session, args []string) error {
			request.ID = args[0]
			return a.request(ctx, s, &request, printable(request.ID)+" is cancelled")
		}),
	}
	cmd.Flags().StringVar(&request.Source, "source", source, "source of the event that started the work")
	return cmd
}

func (a *app) changeSession(request events.Request, reached string) func(*cobra.Command, []string) error {
	return a.withSession(func(ctx context.Context, s session, _ []string) error {
		// A forced one must reach work that no worker has read yet.
		if events.TraitsOf(request.Type()).Stops && !events.Overtakes(request) {
			if err := s.mustExist(ctx); err != nil {
				return err
			}
		}
		return a.request(ctx, s, request, s.name+" is "+reached)
	})
}

func (a *app) request(ctx context.Context, s session, request events.Request, done string) error {
	defer a.explainWaits(ctx, s, true)()
	stop := func() {}
	if events.TraitsOf(request.Type()).Wakes {
		stop = a.showTransfers(ctx, s)
	}
	defer stop()
	work, err := s.Start(ctx, request)
	if err != nil {
		return err
	}
	result, err := work.Wait(ctx)
	if stop(); ctx.Err() != nil {
		a.notef("not waiting any longer; the request still stands")
	}
	if err != nil {
		return err
	}
	if request.Type() == events.TypeSessionClose && result.Reason == events.ReasonSessionClosed {
		result.Result = events.Result{Outcome: events.OutcomeOK, Message: "the session was already closed"}
	}
	if wake, ok := request.(*events.SessionWake); ok && wake.Timed() {
		done = work.ID()
	}
	if suspend, ok := request.(*events.SessionSuspend); ok && suspend.Depth == events.DepthDoze && result.Err() == nil {
		// One that was suspended stays so, and one that cannot doze is suspended instead.
		if status, _ := statusWithin(ctx, s, patience); !status.State.Sleeps() {
			done = s.name + " is dozing"
		}
	}
	if result.Reason == events.ReasonAlreadyFinished {
		done = "there was nothing to cancel: it had already ended"
	}
	if result.Err() == nil || a.format == formatJSON {
		err = a.show(s.report(work, &result.Result), done)
	}
	return cmp.Or(err, result.Err())
}

func (a *app) wakeCommand() *cobra.Command {
	var request events.SessionWake
	var prompt string
	cmd := &cobra.Command{
		Use:   "wake SESSION",
		Short: "Wake a session and restart its idle timer, now or by an alarm",
		Long: `Wake a session and restart its idle timer.

With --after or --at it sets an alarm instead, and prints the id that 'lullwake cancel' takes.
'lullwake status' lists the alarms.`,
		Example: `  lullwake wake demo --after 14h --name morning --prompt 'look at the build again'`,
		Args:    takes(1, 1),
	}
	flags := cmd.Flags()
	flags.Var(durationFlag(&request.After), "after", "set an alarm this far ahead")
	flags.Var(timeFlag(&request.At), "at", "set an alarm for this time: RFC 3339, or 'YYYY-MM-DD HH:MM' in local time")
	flags.StringVar(&request.Name, "name", "", "`name` of the alarm, which replaces any other of that name")
	flags.StringVar(&prompt, "prompt", "", "`text` to give the agent on waking")
	flags.BoolVar(&request.Resume, "resume", false, "end a pause")
	cmd.MarkFlagsMutuallyExclusive("after", "at", "resume")
	cmd.RunE = a.withSession(func(ctx context.Context, s session, _ []string) error {
		if flags.Changed("prompt") {
			data, err := promptData([]byte(prompt), false)
			if err != nil {
				return err
			}
			request.Event = json.RawMessage(fmt.Sprintf(`{"type":%q,"data":%s}`, events.TypePrompt, data))
		}
		if !request.At.IsZero() && time.Until(request.At) < 0 {
			a.notef("%s has passed, so the alarm goes off now", request.At.Local().Format(time.RFC3339))
		}
		return a.request(ctx, s, &request, s.name+" is awake")
	})
	return cmd
}
