package session_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// TestLifecycleTranscripts plays the lifecycle alone. A line is an input, and the indented line after
// it is the phase and the effects that followed.
func TestLifecycleTranscripts(t *testing.T) { playAll(t, "testdata/lifecycle/*.txt", playLifecycle) }

type lifecyclePlayer struct {
	t     *testing.T
	state lifecycle.State
	now   time.Time
	facts signals.Facts
}

func playLifecycle(t *testing.T, script string) string {
	p := &lifecyclePlayer{t: t, state: lifecycle.New(address), now: dawn, facts: signals.Facts{
		Open: true, Ref: refOf(1), IdleTimeout: 5 * time.Minute, StartTimeout: time.Minute, FallbackRead: 5 * time.Second,
	}}
	var out strings.Builder
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		out.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			out.WriteString("  " + p.step(words[0], arguments(words[1:])) + "\n")
		}
	}
	return out.String()
}

func arguments(words []string) map[string]string {
	args := map[string]string{}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		args[name] = value
	}
	return args
}

func (p *lifecyclePlayer) step(verb string, args map[string]string) string {
	p.now = p.now.Add(p.duration(args["after"]))
	var effects lifecycle.Effects
	var inputs []signals.Input
	if verb != "tick" {
		inputs = append(inputs, p.input(verb, args))
	}
	p.state, effects = lifecycle.Step(p.state, p.now, inputs...)

	// Each step goes through JSON, as it may at a continue-as-new.
	stored, err := json.Marshal(p.state)
	require.NoError(p.t, err)
	p.state = lifecycle.State{}
	require.NoError(p.t, json.Unmarshal(stored, &p.state))
	return string(p.state.Phase) + ": " + describeEffects(effects, p.now)
}

func (p *lifecyclePlayer) input(verb string, args map[string]string) signals.Input {
	status := sandbox.Status{
		Ref: refOf(1), Phase: sandbox.Phase(args["sandbox"]), UID: args["uid"], PodUID: args["pod"],
		Generation: int64(p.number(args["gen"])), Message: args["message"], Storage: args["storage"],
	}
	switch verb {
	case "cancel":
		return signals.Cancelled{}
	case "yield":
		return signals.Yield{}
	case "ring":
		if reason := args["evict"]; reason != "" {
			return signals.Doorbell{Control: true, Evict: &signals.Why{Reason: reason}}
		}
		return signals.Doorbell{First: p.number(args["first"]), Floor: p.number(args["floor"])}
	case "observe":
		return signals.Observed(status)
	case "nudged":
		return signals.Nudged{IdleIn: p.duration(args["idleIn"])}
	case "fail":
		return signals.TaskFailed{Fault: signals.Fault(args["fault"]), Message: args["message"]}
	}
	p.record(args)
	if verb == "serving" {
		return signals.Serving{Fence: p.state.Task.Fence - p.number(args["late"]), Facts: p.facts, Sandbox: status}
	}
	require.Equal(p.t, "done", verb)
	_, drained := args["drained"]
	return signals.TaskDone{Facts: p.facts, Want: signals.Want(args["want"]), Why: signals.Why{Reason: args["reason"], Message: args["message"]}, Drained: drained, Sandbox: status}
}

// record changes the facts as the task in flight would have changed the session's record.
func (p *lifecyclePlayer) record(args map[string]string) {
	task := p.state.Task
	require.NotNil(p.t, task, "no task is in flight")
	if task.Notice != nil {
		p.facts.State, p.facts.Open = task.Notice.State, task.Notice.State != events.StateClosed
	}
	if task.Kind == signals.Serve {
		p.facts.Workspace, p.facts.Pod, p.facts.Storage = task.Sandbox.UID, task.Sandbox.PodUID, task.Sandbox.Storage
	}
	if state, ok := args["state"]; ok {
		p.facts.State, p.facts.Open = events.State(state), state != "" && state != "closed"
	}
	if workspace, ok := args["workspace"]; ok {
		p.facts.Workspace = workspace
	}
	p.facts.Ref.Spare = args["spare"]
	if _, ok := args["ephemeral"]; ok {
		p.facts.Ephemeral = true
	}
	_, p.facts.Amended = args["amended"]
	_, p.facts.Frozen = args["frozen"]
	if end, ok := args["suspendAt"]; ok {
		p.facts.SuspendAt = dawn.Add(p.duration(end))
	}
	if alarm, ok := args["alarm"]; ok && alarm == "" {
		p.facts.AlarmAt = time.Time{}
	} else if ok {
		p.facts.AlarmAt = dawn.Add(p.duration(alarm))
	}
	if lifetime, ok := args["lifetime"]; ok {
		p.facts.CloseAt = dawn.Add(p.duration(lifetime))
	}
}

func describeEffects(effects lifecycle.Effects, now time.Time) string {
	var parts []string
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, strings.TrimSpace(fmt.Sprintf(format, args...)))
		}
	}
	if task := effects.Task; task != nil {
		add(true, "%s", task.Kind)
		if notice := task.Notice; notice != nil {
			add(true, "announce %s %s", notice.State, strings.TrimSpace(notice.Why.Reason+" "+notice.Why.Message))
		}
		add(task.SkipTo > 0, "skip to %d", task.SkipTo)
		add(task.Evict != nil, "to make room")
		add(task.MayServe, "may serve")
		add(task.Kind == signals.Serve, "pod %s", task.Sandbox.PodUID)
		add(task.Close != nil, "to close")
	}
	if nudge := effects.Nudge; nudge != nil {
		add(nudge.Close != nil, "nudge to close")
		add(nudge.Sleep, "nudge to sleep")
		add(nudge.Yield, "nudge to yield")
	}
	add(!effects.WakeAt.IsZero(), "wake in %s", effects.WakeAt.Sub(now))
	add(effects.Continue, "continue as new")
	add(effects.Done, "complete")
	add(len(parts) == 0, "wait")
	return strings.Join(parts, ", ")
}

func (p *lifecyclePlayer) duration(text string) time.Duration {
	if text == "" {
		return 0
	}
	d, err := time.ParseDuration(text)
	require.NoError(p.t, err)
	return d
}

func (p *lifecyclePlayer) number(text string) uint64 {
	if text == "" {
		return 0
	}
	n, err := strconv.ParseUint(text, 10, 64)
	require.NoError(p.t, err)
	return n
}
