//go:build !cluster

package upgrade

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

var record = flag.Bool("record", false, "record the workflow histories that the current version lacks")

const profiles = `
profiles:
  default: {}
  brief: {startTimeout: 10s}
  stowing: {sleep: snapshot}
tenants:
  default: {profiles: [default, brief, stowing]}
  crowded: {profiles: default, quota: {awake: 1}}
  dozy: {profiles: default, quota: {awake: 1}}
  impatient: {profiles: default, quota: {awake: 1, wait: 1s}}
`

var (
	plain = harness.Share(harness.WithConfig(profiles), harness.WithFlags(harness.Worker, "--reap-interval=1h"))
	hasty = harness.Share(harness.WithFlags(harness.Worker, "--continue-after=8"))
)

// story is one session being taken down a path.
type story struct {
	*harness.Session
	t     *testing.T
	stack *harness.Stack
}

func (s *story) open(idle, lifetime time.Duration) {
	s.OK(s.Send(&events.SessionOpen{IdleTimeout: new(events.Duration(idle)), MaxLifetime: new(events.Duration(lifetime))}))
}

func (s *story) suspend() { s.OK(s.Send(&events.SessionSuspend{})) }
func (s *story) close()   { s.OK(s.Send(&events.SessionClose{Force: true})) }

func (s *story) workflowID() string { return ring.WorkflowID(s.Address) }

func (s *story) block(other *harness.Session) string {
	id := other.Exec("echo blocking; sleep 600")
	other.AwaitOutput(id, "blocking")
	return id
}

// behind moves the story to a tenant whose one slot is busy.
func (s *story) behind(tenant string) (holder *harness.Session) {
	holder = harness.Probe(s.t, s.stack.Conn, events.Address{Tenant: tenant, Session: "holder"})
	s.block(holder)
	s.Session = harness.Probe(s.t, s.stack.Conn, events.Address{Tenant: tenant, Session: s.Address.Session})
	return holder
}

var stories = map[string]func(*story){
	"sleep-wake-close": func(s *story) {
		s.open(time.Second, time.Hour)
		s.Run("sleep 2")
		s.AwaitState(events.StateSuspended)
		s.Run("true")
		s.OK(s.Send(&events.SessionClose{}))
	},
	"alarm-and-labels": func(s *story) {
		s.Run("true")
		s.suspend()
		s.OK(s.Send(&events.SessionOpen{Labels: map[string]string{"team": "a"}}))
		s.OK(s.Send(&events.SessionWake{After: new(events.Duration(5 * time.Second))}))
		s.AwaitState(events.StateResuming)
		s.AwaitState(events.StateIdle)
		s.close()
	},
	"doze-thaw-suspend": func(s *story) {
		s.OK(s.Send(&events.SessionOpen{IdleTimeout: new(events.Duration(time.Second)), DozeFor: new(events.Duration(3 * time.Second))}))
		s.AwaitState(events.StateDozing)
		s.Run("sleep 0.5")
		s.AwaitState(events.StateSuspended)
		s.close()
	},
	"sleep-as-snapshot": func(s *story) {
		s.OK(s.Send(&events.SessionOpen{Profile: "stowing"}))
		s.suspend()
		s.Send(&events.SessionWake{})
		s.Send(&events.SessionSuspend{})
		s.Run("true")
		s.suspend()
		s.close()
	},
	"frozen-work": func(s *story) {
		id := s.block(s.Session)
		s.OK(s.Send(&events.SessionSuspend{Depth: events.DepthDoze, Force: true}))
		s.suspend()
		require.Equal(s.t, events.OutcomeCancelled, s.Result(id).Outcome)
		s.close()
	},
	"dozer-evicted": func(s *story) {
		s.Session = harness.Probe(s.t, s.stack.Conn, events.Address{Tenant: "dozy", Session: s.Address.Session})
		s.Run("true")
		s.OK(s.Send(&events.SessionSuspend{Depth: events.DepthDoze}))
		harness.Probe(s.t, s.stack.Conn, events.Address{Tenant: "dozy", Session: "newcomer"}).Run("true")
		s.close()
	},
	"earlier-version": func(s *story) {
		state := lifecycle.New(s.Address)
		state.Version--
		options := client.StartWorkflowOptions{ID: s.workflowID(), TaskQueue: ring.DefaultTaskQueue}
		s.Run("true")
		s.suspend()
		require.NoError(s.t, s.stack.TemporalClient.TerminateWorkflow(s.t.Context(), s.workflowID(), "", "to record an earlier version's run"))
		_, err := s.stack.TemporalClient.ExecuteWorkflow(s.t.Context(), options, ring.WorkflowType, state)
		require.NoError(s.t, err)
		s.Run("true")
		s.OK(s.Send(&events.SessionSuspend{Depth: events.DepthDoze}))
		s.AwaitState(events.StateDozing)
		s.close()
	},
	"lifetime": func(s *story) {
		s.open(time.Hour, 5*time.Second)
		s.Exec("sleep 600")
		s.AwaitState(events.StateClosed)
	},
	"cancelled": func(s *story) {
		s.block(s.Session)
		require.NoError(s.t, s.stack.TemporalClient.CancelWorkflow(s.t.Context(), s.workflowID(), ""))
		s.AwaitState(events.StateClosed)
	},
	"successor": func(s *story) {
		s.Run("true")
		s.suspend()
		require.NoError(s.t, s.stack.TemporalClient.TerminateWorkflow(s.t.Context(), s.workflowID(), "", "to record its successor"))
		s.Run("true")
		s.close()
	},
	"pod-lost": func(s *story) {
		require.Equal(s.t, events.OutcomeLost, s.Result(s.Exec("kill -9 $PPID")).Outcome)
		s.Run("true")
		s.close()
	},
	"queued": func(s *story) {
		holder := s.behind("crowded")
		id := s.Exec("true")
		s.AwaitState(events.StateQueued)
		holder.Send(&events.SessionClose{Force: true})
		s.OK(id)
		s.close()
	},
	"failed": func(s *story) {
		s.behind("impatient")
		require.Equal(s.t, events.ReasonQuota, s.Result(s.Exec("true")).Reason)
		s.close()
	},
	"rejected": func(s *story) {
		s.SendAs("unknown", &events.SessionOpen{Profile: "unknown"}, nil)
		require.Equal(s.t, events.ReasonUnknownProfile, s.Result("unknown").Reason)
	},
	"continued": func(s *story) {
		s.stack = hasty.Stack(s.t)
		s.Session = s.stack.Session(s.t, s.Address.Session)
		s.Run("true")
		s.suspend()
		for range 4 {
			s.Run("sleep 0.3")
		}
		s.close()
	},
	"worker-killed": func(s *story) {
		s.stack = harness.Start(s.t, harness.WithFlags(harness.Worker, "--heartbeat-timeout=4s"))
		s.Session = s.stack.Session(s.t, s.Address.Session)
		id := s.Exec("echo running; sleep 2")
		s.AwaitOutput(id, "running")
		s.stack.Worker.Kill()
		s.stack.Worker.Start()
		s.OK(id)
		s.close()
	},
}

// TestRecord never replaces a history: workflows that it stands for may still be running.
func TestRecord(t *testing.T) {
	if !*record {
		t.Skip("make histories runs this")
	}
	each := func(name string, run func(t *testing.T) (*harness.Stack, string)) {
		t.Run(name, func(t *testing.T) {
			if _, err := os.Stat(historyPath(name, 1)); err == nil {
				t.Skip("already recorded")
			}
			t.Parallel()
			stack, workflowID := run(t)
			save(t, stack, name, workflowID)
		})
	}
	for name, tell := range stories {
		each(name, func(t *testing.T) (*harness.Stack, string) {
			s := &story{t: t, stack: plain.Stack(t)}
			s.Session = s.stack.Session(t, name)
			tell(s)
			return s.stack, s.workflowID()
		})
	}
	each("reaper", func(t *testing.T) (stack *harness.Stack, workflowID string) {
		stack = plain.Stack(t)
		schedule := stack.TemporalClient.ScheduleClient().GetHandle(t.Context(), "lullwake-reaper/"+ring.DefaultTaskQueue)
		stack.NewSession(t).Await("a pass of the reaper", func() bool {
			now, err := schedule.Describe(t.Context())
			if err != nil || len(now.Info.RecentActions) == 0 {
				_ = schedule.Trigger(t.Context(), client.ScheduleTriggerOptions{}) // It may not exist yet.
				return false
			}
			workflowID = now.Info.RecentActions[0].StartWorkflowResult.WorkflowID
			return true
		})
		return stack, workflowID
	})
}

func historyPath(name string, run int) string {
	return fmt.Sprintf("../../services/worker/testdata/v%d/%s-%d.json.gz", lifecycle.Version, name, run)
}

// save waits for a workflow to end, and writes a file for each of its runs.
func save(t *testing.T, stack *harness.Stack, name, workflowID string) {
	for i, history := range stack.Histories(t, workflowID) {
		text, err := temporalproto.CustomJSONMarshalOptions{Indent: " "}.Marshal(anonymous(t, history))
		require.NoError(t, err)
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err = w.Write(text)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		path := historyPath(name, i+1)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
		require.NoError(t, os.WriteFile(path, packed.Bytes(), 0o600))
	}
}

// anonymous takes this machine's name and folders out of a history, its payloads included.
func anonymous(t *testing.T, history *historypb.History) *historypb.History {
	host, err := os.Hostname()
	require.NoError(t, err)
	scrub := strings.NewReplacer("@"+host, "@host", host+":", "host:", os.TempDir()+"/", "/scratch/")
	require.NoError(t, protorange.Range(history.ProtoReflect(), func(p protopath.Values) error {
		step := p.Index(-1)
		if step.Step.Kind() != protopath.FieldAccessStep {
			return nil
		}
		field, parent := step.Step.FieldDescriptor(), p.Index(-2).Value.Message()
		switch value := step.Value.Interface().(type) {
		case string:
			parent.Set(field, protoreflect.ValueOfString(scrub.Replace(value)))
		case []byte:
			parent.Set(field, protoreflect.ValueOfBytes([]byte(scrub.Replace(string(value)))))
		}
		return nil
	}))
	return history
}
