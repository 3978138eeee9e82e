package sessions

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/kube"
	"github.com/lullwake/lullwake/services/worker"
	"github.com/lullwake/lullwake/test/harness"
)

// reapByHand runs `lullwake-worker reap`, and returns what it printed and its exit code.
func reapByHand(t *testing.T, stack *harness.Stack, flags ...string) (string, int) {
	t.Helper()
	args := append([]string{"reap", "--nats-url", stack.NATSURL}, stack.TemporalFlags()...)
	if harness.OnKubernetes {
		args = append(args, "--kubeconfig", harness.Kubeconfig(t), "--installation", stack.Installation)
	} else {
		args = append(args, "--provider", "local", "--local-dir", stack.LocalDir)
	}
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, harness.Binary(t, "lullwake-worker"), append(args, flags...)...)
	var log strings.Builder
	cmd.Env, cmd.Stderr = harness.Environ(), &log
	out, err := cmd.Output()
	t.Logf("reap %v: %v\n%s%s", flags, err, out, &log)
	return string(out), cmd.ProcessState.ExitCode()
}

// workerConfig is for a worker in the test's own process.
func (p *probe) workerConfig() worker.Config {
	p.t.Helper()
	catalog, err := catalog.Load("", catalog.DefaultProfile())
	require.NoError(p.t, err)
	var snapshots bucket.Bucket
	if dir := p.stack.SnapshotDir; dir != "" {
		snapshots, err = bucket.Open(bucket.FolderURL(dir))
		require.NoError(p.t, err)
	}
	return worker.Config{
		NATS: p.stack.Conn, Temporal: p.stack.TemporalClient, TaskQueue: ring.DefaultTaskQueue,
		Provider: p.provider(), Catalog: catalog, Tuning: worker.DefaultTuning(), Bucket: snapshots,
	}
}

// reapAt makes a pass over the probe's stack as if it were a later time.
func (p *probe) reapAt(now time.Time) {
	p.t.Helper()
	require.NoError(p.t, worker.Reap(p.t.Context(), p.workerConfig(), worker.ReapOptions{Now: now}, p.t.Output()))
}

// runWorkerUntil runs a worker with other settings for the reaper, until done accepts its log.
func (p *probe) runWorkerUntil(interval time.Duration, dryRun bool, what string, done func(log string) bool) {
	p.t.Helper()
	log, err := os.Create(filepath.Join(p.t.TempDir(), "log"))
	require.NoError(p.t, err)
	defer log.Close()
	c := p.workerConfig()
	c.Tuning.ReapInterval, c.Tuning.ReapDryRun = interval, dryRun
	ctx, stop := context.WithCancel(zerolog.New(log).WithContext(p.t.Context()))
	ended := make(chan error)
	go func() { ended <- worker.Run(ctx, c) }()
	defer func() { stop(); require.NoError(p.t, <-ended) }()
	p.Await(what, func() bool {
		text, err := os.ReadFile(log.Name())
		return err == nil && done(string(text))
	})
}

func (p *probe) openStore() *store.Store {
	p.t.Helper()
	streams, err := store.Open(p.t.Context(), p.stack.Conn)
	require.NoError(p.t, err)
	return streams
}

// rewriteRecord changes the record of a session that has no worker.
func (p *probe) rewriteRecord(edit func(*record.Record)) {
	p.t.Helper()
	streams := p.openStore()
	record, err := streams.Record(p.t.Context(), p.Address)
	require.NoError(p.t, err)
	edit(record)
	require.NoError(p.t, streams.SaveRecord(p.t.Context(), p.Address, record))
}

// execution describes the session's latest workflow, or is nil if Temporal cannot.
func (p *probe) execution() *workflowpb.WorkflowExecutionInfo {
	found, err := p.stack.TemporalClient.DescribeWorkflow(p.t.Context(), p.workflowID(), "")
	if err != nil {
		return nil
	}
	return found.RawResponse.GetWorkflowExecutionInfo()
}

func (p *probe) awaitExecution(status enumspb.WorkflowExecutionStatus) {
	p.t.Helper()
	p.Await("a workflow that is "+status.String(), func() bool { return p.execution().GetStatus() == status })
}

func (p *probe) terminateWorkflow() {
	p.t.Helper()
	p.awaitExecution(enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING)
	require.NoError(p.t, p.stack.TemporalClient.TerminateWorkflow(p.t.Context(), p.workflowID(), "", "test"))
}

// closeFully closes the session and waits for its workflow to end.
func (p *probe) closeFully() {
	p.t.Helper()
	p.OK(p.Send(&events.SessionClose{}))
	p.awaitExecution(enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
}

// sleepOn writes the file f and suspends the session.
func (p *probe) sleepOn(text string) {
	p.t.Helper()
	p.Run("printf " + text + " > f")
	p.OK(p.Send(&events.SessionSuspend{}))
	p.awaitAsleep()
}

func (p *probe) awaitAsleep() {
	p.t.Helper()
	p.awaitWorkflow("a workflow at rest", func(s lifecycle.State) bool { return s.Phase == lifecycle.Asleep && s.Task == nil && !s.Log.Unread })
}

// storedMessages counts the messages in each of the streams that only the reaper bounds.
func storedMessages(t *testing.T, stack *harness.Stack) map[string]uint64 {
	t.Helper()
	js, err := jetstream.New(stack.Conn)
	require.NoError(t, err)
	counts := map[string]uint64{}
	for _, name := range []string{events.InStream, store.ControlStream, "KV_LULLWAKE_SESSIONS", "KV_LULLWAKE_LEDGER", "KV_LULLWAKE_QUOTA"} {
		stream, err := js.Stream(t.Context(), name)
		require.NoError(t, err)
		info, err := stream.Info(t.Context(), jetstream.WithSubjectFilter(">"))
		require.NoError(t, err)
		// The worker's settings and its namespace's id are the installation's, and stay.
		staying := info.State.Subjects["$KV.LULLWAKE_QUOTA.installation"] + info.State.Subjects["$KV.LULLWAKE_QUOTA.temporal"]
		if n := info.State.Msgs - staying; n > 0 {
			counts[name] = n
		}
	}
	return counts
}

// comeBackEmpty restarts a server of the test's stack without a part of its data.
func comeBackEmpty(t *testing.T, server *harness.Process, data string) {
	t.Helper()
	server.Kill()
	paths, err := filepath.Glob(filepath.Join(filepath.Dir(t.TempDir()), "*", data))
	require.NoError(t, err)
	require.Len(t, paths, 1)
	require.NoError(t, os.RemoveAll(paths[0]))
	server.Start()
}

// plantStrangers makes what looks like the session's sandbox and is not this installation's.
// It returns a check that they are still there.
func (p *probe) plantStrangers() (check func() error) {
	p.t.Helper()
	ctx := p.t.Context()
	if !harness.OnKubernetes {
		folder := filepath.Join(p.stack.LocalDir, "sandboxes", "lw-default-unmarked-1")
		require.NoError(p.t, os.MkdirAll(filepath.Join(folder, "root"), 0o700))
		return func() error {
			_, err := os.Stat(filepath.Join(folder, "root"))
			return err
		}
	}
	// With no pool, neither claim takes a pod.
	installation := p.stack.Installation + "-other"
	other, err := kube.New(kube.Config{REST: p.stack.REST, Installation: installation})
	require.NoError(p.t, err)
	p.t.Cleanup(func() { harness.DeleteClaims(p.t, p.stack.REST, installation) })
	_, err = other.Create(ctx, sandbox.Spec{Ref: p.ref(), Pools: []string{"no-such-pool"}})
	require.NoError(p.t, err)
	unmarked, err := p.objects(claims).Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": claims.GroupVersion().String(), "kind": "SandboxClaim",
		"metadata": map[string]any{"generateName": "unmarked-", "labels": map[string]any{harness.InstallationLabel: p.stack.Installation}},
		"spec":     map[string]any{"warmPoolRef": map[string]any{"name": "no-such-pool"}},
	}}, metav1.CreateOptions{})
	require.NoError(p.t, err)
	return func() error {
		status, err := other.Get(ctx, p.ref())
		if status.Phase == sandbox.PhaseAbsent || status.Phase == sandbox.PhaseDeleting {
			err = fmt.Errorf("the other installation's sandbox is %s", status.Phase)
		}
		now, missing := p.objects(claims).Get(ctx, unmarked.GetName(), metav1.GetOptions{})
		if missing == nil && now.GetDeletionTimestamp() != nil {
			missing = errors.New("the unmarked claim is being deleted")
		}
		return errors.Join(err, missing)
	}
}
