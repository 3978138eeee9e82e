package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/testkit/providertest"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/sandboxtest"
	"github.com/lullwake/lullwake/services/runner"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "runner" {
		os.Exit(runner.Main(os.Args[2:]))
	}
	os.Exit(m.Run())
}

// newTarget uses a folder whose path is too long for a socket's address.
func newTarget(t *testing.T) sandboxtest.Target {
	config := Config{Dir: filepath.Join(t.TempDir(), strings.Repeat("long path ", 12)), Runner: []string{os.Args[0], "runner"}}
	provider, err := New(config)
	require.NoError(t, err)
	watcher, err := New(config)
	require.NoError(t, err)
	return sandboxtest.Target{
		Provider:  provider,
		Watcher:   watcher,
		Namespace: "reported-back",
		KillPod: func(t *testing.T, ready sandbox.Status) {
			victim := stateOf(t, provider, ready.Ref).Runner
			require.NoError(t, victim.signal(syscall.SIGKILL))
			awaitReaped(t, victim)
		},
	}
}

func setUp(t *testing.T) (*providertest.Harness, *Provider) {
	h := providertest.NewHarness(t, providertest.Target(newTarget(t)))
	return h, h.Provider.(*Provider)
}

func stateOf(t *testing.T, p *Provider, ref sandbox.Ref) *state {
	s, err := p.folder(ref).load()
	require.NoError(t, err)
	require.NotNil(t, s)
	return s
}

// awaitReaped fails for a zombie too, which can still be signalled.
func awaitReaped(t *testing.T, p process) {
	require.Eventually(t, func() bool { return syscall.Kill(p.PID, 0) != nil }, time.Minute, time.Millisecond)
}

func TestConformance(t *testing.T) {
	t.Parallel()
	sandboxtest.Run(t, newTarget)
}

func TestRunnerIsDetachedFromTheHost(t *testing.T) {
	t.Setenv("HOST_SECRET", "hunter2")
	h, p := setUp(t)
	ready := h.Start(h.Ref("detached"))
	env := h.Shell(ready, "env")
	require.NotContains(t, env, "hunter2")
	require.Contains(t, env, "PATH=")

	pid := stateOf(t, p, ready.Ref).Runner.PID
	group, err := syscall.Getpgid(pid)
	require.NoError(t, err)
	require.Equal(t, pid, group)
}

func TestStopRunnersKeepsWorkspaces(t *testing.T) {
	t.Parallel()
	h, p := setUp(t)
	first := h.Start(h.Ref("stopped"))
	h.Shell(first, "echo kept > file")
	require.NoError(t, h.Watcher.(*Provider).StopRunners(t.Context()))
	awaitReaped(t, stateOf(t, p, first.Ref).Runner)
	stopped, err := p.Get(t.Context(), first.Ref)
	require.NoError(t, err)
	require.Equal(t, sandbox.PhasePending, stopped.Phase)

	second := h.Start(first.Ref)
	require.Equal(t, first.UID, second.UID)
	require.NotEqual(t, first.PodUID, second.PodUID)
	require.Equal(t, "kept\n", h.Shell(second, "cat file"))
}

func TestCommandsOfAKilledRunnerAreEnded(t *testing.T) {
	t.Parallel()
	type call func(context.Context, *Provider, sandbox.Ref) error
	for name, end := range map[string]call{
		"suspend": func(ctx context.Context, p *Provider, ref sandbox.Ref) error {
			_, err := p.Suspend(ctx, ref, 1)
			return err
		},
		"delete": func(ctx context.Context, p *Provider, ref sandbox.Ref) error {
			_, err := p.Delete(ctx, ref)
			return err
		},
		"stop": func(ctx context.Context, p *Provider, _ sandbox.Ref) error { return p.StopRunners(ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			h, p := setUp(t)
			ready := h.Start(h.Ref("killed"))
			pid, err := strconv.Atoi(h.Shell(ready, "trap '' TERM; sleep 100 & printf $!"))
			require.NoError(t, err)
			command, err := identify(pid)
			require.NoError(t, err)
			alive := func() bool {
				alive, err := command.alive()
				require.NoError(t, err)
				return alive
			}
			h.KillPod(t, ready)
			require.True(t, alive())

			require.NoError(t, end(t.Context(), p, ready.Ref))
			require.False(t, alive())
		})
	}
}

func TestFailedSweepDoesNotPreventDeletion(t *testing.T) {
	h, p := setUp(t)
	ready := h.Start(h.Ref("unswept"))
	h.KillPod(t, ready)
	p.runner = []string{"/bin/sh", "-c", "exit 1"}
	status, err := p.Delete(t.Context(), ready.Ref)
	require.NoError(t, err)
	require.Equal(t, sandbox.PhaseAbsent, status.Phase)
}

func TestReusedProcessIDIsLeftAlone(t *testing.T) {
	h, p := setUp(t)
	bystander := h.Start(h.Ref("bystander"))
	ref := h.Start(h.Ref("reused")).Ref
	s := stateOf(t, p, ref)
	require.NoError(t, s.Runner.stop(t.Context(), p.folder(ref).overdue))
	s.Runner = process{PID: stateOf(t, p, bystander.Ref).Runner.PID, Start: "earlier"}
	require.NoError(t, p.folder(ref).save(s))

	status, err := p.Suspend(t.Context(), ref, 1)
	require.NoError(t, err)
	require.Equal(t, sandbox.PhaseSuspended, status.Phase)
	require.Equal(t, "alive\n", h.Shell(bystander, "echo alive"))
}

func TestResumeFinishesAnInterruptedSuspend(t *testing.T) {
	t.Parallel()
	h, p := setUp(t)
	first := h.Start(h.Ref("frozen"))
	frozen := stateOf(t, p, first.Ref).Runner
	require.NoError(t, frozen.signal(syscall.SIGSTOP))

	ctx, giveUp := context.WithCancel(t.Context())
	failed := make(chan error, 1)
	go func() {
		_, err := p.Suspend(ctx, first.Ref, 1)
		failed <- err
	}()
	h.Await(first, sandbox.PhaseSuspending)
	giveUp()
	require.ErrorIs(t, <-failed, context.Canceled)

	// Only SIGKILL ends a stopped process.
	resuming, err := p.Resume(t.Context(), first.Ref, 2)
	require.NoError(t, err)
	require.NotEqual(t, first.PodUID, h.Await(resuming, sandbox.PhaseReady).PodUID)
	awaitReaped(t, frozen)
}

func TestResumeReplacesARunnerThatIsStopping(t *testing.T) {
	t.Parallel()
	h, p := setUp(t)
	first := h.Start(h.Ref("lingering"))
	// The runner gives a process that ignores SIGTERM a moment before it kills it and exits.
	h.Shell(first, "trap '' TERM; sleep 60 >/dev/null 2>&1 &")
	require.NoError(t, stateOf(t, p, first.Ref).Runner.signal(syscall.SIGTERM))
	require.Eventually(t, func() bool { return !p.folder(first.Ref).listening(t.Context()) }, time.Minute, time.Millisecond)

	resuming, err := p.Resume(t.Context(), first.Ref, 1)
	require.NoError(t, err)
	require.Greater(t, resuming.Generation, first.Generation)
	h.Await(resuming, sandbox.PhaseReady)
}

func TestDeleteRemovesReadOnlyFolders(t *testing.T) {
	h, p := setUp(t)
	outside := t.TempDir()
	require.NoError(t, os.Chmod(outside, 0o500))
	ready := h.Start(h.Ref("stubborn"))
	h.Shell(ready, fmt.Sprintf("mkdir -p a/b && touch a/b/c && ln -s '%s' a/link && chmod 0 a/b && chmod 500 a .", outside))

	status, err := p.Delete(t.Context(), ready.Ref)
	require.NoError(t, err)
	require.Equal(t, sandbox.PhaseAbsent, status.Phase)
	require.NoDirExists(t, string(p.folder(ready.Ref)))
	info, err := os.Stat(outside)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o500), info.Mode().Perm())
}

func TestRunnerThatCannotStartSaysWhy(t *testing.T) {
	h, p := setUp(t)
	p.runner = []string{"/bin/sh", "-c", "echo no room >&2; exit 1"}
	ref := h.Create(h.Ref("broken")).Ref
	status := h.AwaitFunc(ref, func(s sandbox.Status) bool { return strings.Contains(s.Message, "no room") })
	require.Equal(t, sandbox.PhasePending, status.Phase)
	_, err := p.Dial(t.Context(), sandbox.Endpoint{Ref: ref})
	require.ErrorContains(t, err, "no room")
}

func TestUnreadableStateIsNotAbsence(t *testing.T) {
	for content, want := range map[string]string{`{"version":2,"ref":7}`: "has format 2", `{"vers`: "is damaged"} {
		p := newTarget(t).Provider.(*Provider)
		ref := sandbox.Ref{Tenant: "t", Session: "s"}
		f := p.folder(ref)
		require.NoError(t, os.Mkdir(string(f), 0o700))
		require.NoError(t, os.WriteFile(f.path(stateFile), []byte(content), 0o600))

		_, err := p.Get(t.Context(), ref)
		require.ErrorContains(t, err, want)
		_, err = p.Create(t.Context(), sandbox.Spec{Ref: ref})
		require.ErrorContains(t, err, want)
	}
}

func TestFollowerCrossesReplacedLogsAndTornLines(t *testing.T) {
	dir := t.TempDir()
	log := changeLog{path: filepath.Join(dir, "changes"), guard: dir, limit: 200}
	require.NoError(t, os.WriteFile(log.path, nil, 0o600))
	changes, err := log.follow()
	require.NoError(t, err)
	defer changes.close()
	require.NoError(t, os.WriteFile(log.path, []byte(`{"tenant":"to`), 0o600))

	var want, got []sandbox.Ref
	replacements := 0
	for n := range uint64(30) {
		want = append(want, sandbox.Ref{Tenant: "t", Session: "s", Incarnation: n})
		require.NoError(t, log.add(t.Context(), want[n]))
		if n%3 == 2 {
			refs, replaced, err := changes.next()
			require.NoError(t, err)
			got = append(got, refs...)
			if replaced {
				replacements++
			}
		}
	}
	require.Equal(t, want, got)
	require.Greater(t, replacements, 2)
}
