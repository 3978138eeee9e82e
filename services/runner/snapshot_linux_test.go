package runner_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/testkit/chunks"
	"github.com/lullwake/lullwake/internal/wire"
)

// bulk is more than a capture reads ahead, so one whose store stalls is still reading.
const bulk = "head -c 24000000 /dev/urandom >bulk"

func (s *sandbox) snap(store *chunks.Store) snapshot.ID {
	s.t.Helper()
	root, err := s.Capture(s.t.Context(), "", wire.Capture{}, store, nil)
	require.NoError(s.t, err)
	return root
}

func (s *sandbox) rollBack(source snapshot.Source, root snapshot.ID) error {
	return s.Restore(s.t.Context(), "", wire.Restore{Root: root}, source, nil)
}

// sleeper starts a process in the background.
func (s *sandbox) sleeper() (key string, pids []int) {
	return s.spawn("echo $$ >pids; exec sleep 600"), s.pids(1)
}

func standsStill(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return strings.Contains(string(stat), ") T ")
}

func (s *sandbox) awaitRunning(pid int) {
	s.t.Helper()
	eventually(s.t, "the process runs again", func() bool { return alive(pid) && !standsStill(pid) })
}

// stalling is a store that stops at the content of files, until it is given an error or nil.
type stalling struct {
	*chunks.Store
	stalled chan struct{}
	goOn    chan error
	once    sync.Once
	err     error
}

func stall(store *chunks.Store) *stalling {
	return &stalling{Store: store, stalled: make(chan struct{}), goOn: make(chan error, 1)}
}

func (s *stalling) wait(ctx context.Context) error {
	s.once.Do(func() {
		close(s.stalled)
		select {
		case s.err = <-s.goOn:
		case <-ctx.Done():
			s.err = ctx.Err()
		}
	})
	return s.err
}

func (s *stalling) Put(ctx context.Context, c snapshot.Chunk) error {
	return errors.Join(s.wait(ctx), s.Store.Put(ctx, c))
}

func (s *stalling) Fetch(ctx context.Context, ids []snapshot.ID, deliver func([]byte) error) error {
	if len(ids) > 1 {
		if err := s.wait(ctx); err != nil {
			return err
		}
	}
	return s.Store.Fetch(ctx, ids, deliver)
}

// during returns once call has stalled, and then what waits for its end.
func (s *stalling) during(t *testing.T, call func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case <-s.stalled:
	case err := <-result:
		t.Fatalf("the call ended first: %v", err)
	}
	return func() error { return <-result }
}

func (s *sandbox) captureCall(ctx context.Context, key string, o wire.Capture, sink snapshot.Sink) func() error {
	client := s.Client
	return func() error {
		_, err := client.Capture(ctx, key, o, sink, nil)
		return err
	}
}

func TestASnapshotIsOfOneInstant(t *testing.T) {
	s, fork, store := attached(t), newSandbox(t), chunks.New()
	fork.serve()
	fork.attach()
	s.sh("head -c 4000000 /dev/urandom >m; echo 0 >a; echo 0 >z")
	s.spawn("echo $$ >pids; while :; do echo 1 >>a; echo 1 >>z; touch m; done")
	pid := s.pids(1)[0]
	for range 5 {
		root := s.snap(store)
		require.False(t, standsStill(pid))
		require.NoError(t, fork.rollBack(store, root))
		require.Contains(t, []int{0, 2}, len(fork.read("a"))-len(fork.read("z")))
	}
}

func TestNoEndOfACaptureLeavesProcessesFrozen(t *testing.T) {
	s := attached(t)
	s.sh(bulk)
	_, pids := s.sleeper()
	begin := func(ctx context.Context, key string, o wire.Capture) (*stalling, func() error) {
		store := stall(chunks.New())
		result := store.during(t, s.captureCall(ctx, key, o, store))
		require.True(t, standsStill(pids[0]))
		return store, result
	}

	key := s.begin(wire.Work{Capture: &wire.Capture{}})
	store, result := begin(t.Context(), key, wire.Capture{})
	store.goOn <- errors.New("the bucket is on fire")
	requireFailure(t, wire.ReasonSnapshotStore, result())
	require.Contains(t, s.wait(key).requireEnd(t, wire.Failed, wire.ReasonSnapshotStore).Message, "on fire")
	s.awaitRunning(pids[0])

	key = s.begin(wire.Work{Capture: &wire.Capture{}})
	store, result = begin(t.Context(), key, wire.Capture{Patience: time.Second})
	s.wait(key).requireEnd(t, wire.Failed, wire.ReasonSnapshotStore)
	s.awaitRunning(pids[0])
	store.goOn <- nil
	requireFailure(t, wire.ReasonSnapshotStore, result())

	key = s.begin(wire.Work{Capture: &wire.Capture{}})
	store, result = begin(t.Context(), key, wire.Capture{})
	require.NoError(t, s.Cancel(t.Context(), key))
	s.wait(key).requireEnd(t, wire.Cancelled, "")
	s.awaitRunning(pids[0])
	store.goOn <- nil
	requireFailure(t, wire.ReasonNotRunning, result())
	requireFailure(t, wire.ReasonNotRunning, s.captureCall(t.Context(), key, wire.Capture{}, store)())

	// Work outlasts a call that is dropped, and then a link.
	key = s.begin(wire.Work{Capture: &wire.Capture{}})
	ctx, drop := context.WithCancel(t.Context())
	_, result = begin(ctx, key, wire.Capture{})
	drop()
	require.ErrorIs(t, result(), context.Canceled)
	s.awaitRunning(pids[0])
	_, result = begin(t.Context(), key, wire.Capture{})
	_ = s.Close()
	require.ErrorIs(t, result(), wire.ErrClosed)
	s.awaitRunning(pids[0])
	s.attach()
	require.NoError(t, s.captureCall(t.Context(), key, wire.Capture{}, chunks.New())())
	s.wait(key).requireEnd(t, wire.OK, "")
}

func TestNothingRunsDuringACapture(t *testing.T) {
	s, store := attached(t), stall(chunks.New())
	s.sh(bulk)
	cancelled := s.spawn("trap 'echo bye >zz; exit' TERM; echo $$ >pids; while :; do sleep 0.01; done")
	pid := s.pids(1)[0]
	var reports []snapshot.Progress
	result := store.during(t, func() error {
		_, err := s.Capture(t.Context(), "", wire.Capture{}, store, func(p snapshot.Progress) { reports = append(reports, p) })
		return err
	})
	require.NoError(t, s.Cancel(t.Context(), cancelled))
	late, started := newKey(), make(chan error, 1)
	go func() { started <- s.Start(t.Context(), wire.Work{Key: late, Exec: shell("echo late >zz")}) }()
	s.wait(s.begin(wire.Work{Steer: &wire.Steer{Op: wire.SteerList}})).requireEnd(t, wire.OK, "")
	assert.Never(t, func() bool { return !standsStill(pid) || s.read("zz") != "" }, 300*time.Millisecond, 5*time.Millisecond)

	store.goOn <- nil
	require.NoError(t, errors.Join(result(), <-started))
	s.wait(cancelled).requireEnd(t, wire.Cancelled, "")
	s.wait(late).requireEnd(t, wire.OK, "")
	require.NotEmpty(t, reports)
	require.Positive(t, reports[0].Moved)
}

func TestACaptureAndADozeLeaveEachOtherAlone(t *testing.T) {
	s := attached(t)
	s.sh(bulk)
	_, pids := s.sleeper()
	store := stall(chunks.New())
	result := store.during(t, s.captureCall(t.Context(), "", wire.Capture{}, store))
	_, err := s.Freeze(t.Context())
	store.goOn <- nil
	require.NoError(t, errors.Join(err, result()))
	require.True(t, standsStill(pids[0]))
	s.snap(store.Store)
	require.True(t, standsStill(pids[0]))
	s.attach()
	s.awaitRunning(pids[0])
}

func TestARollbackEndsProcessesOnlyIfItSucceeds(t *testing.T) {
	s, store := attachedWith(t, wire.Setup{Servers: []wire.Server{{Name: "s", Argv: shell("cat file >>../served; exec sleep 600").Argv}}}), chunks.New()
	eventually(t, "the server has started", func() bool { _, err := os.Stat(s.path("../served")); return err == nil })
	s.sh("echo before >file; echo other >other")
	root := s.snap(store)
	s.sh("echo after >file; rm other")
	background := s.spawn("trap 'echo dying >file' TERM; echo $$ >pids; while :; do sleep 0.01; done")
	pids := s.pids(1)

	id := snapshot.Sum([]byte("before\n"))
	for _, damage := range [][]byte{nil, snapshot.Encode(nil, []byte("BEFORE\n"))} {
		store.Set(id, damage)
		err := s.rollBack(store, root)
		requireFailure(t, wire.ReasonSnapshotCorrupt, err)
		require.ErrorContains(t, err, id.String())
	}
	store.Add([]byte("before\n"))
	key, stalled := s.begin(wire.Work{Restore: &wire.Restore{}}), stall(store)
	result := stalled.during(t, func() error { return s.Restore(t.Context(), key, wire.Restore{Root: root}, stalled, nil) })
	require.NoError(t, s.Cancel(t.Context(), key))
	s.wait(key).requireEnd(t, wire.Cancelled, "")
	requireFailure(t, wire.ReasonNotRunning, result())
	s.awaitRunning(pids[0])
	require.Equal(t, "after\n", s.sh("cat file"))

	key = s.begin(wire.Work{Restore: &wire.Restore{}})
	require.NoError(t, s.Restore(t.Context(), key, wire.Restore{Root: root}, store, nil))
	requireDead(t, pids)
	s.wait(key).requireEnd(t, wire.OK, "")
	s.wait(background).requireEnd(t, wire.Cancelled, "rolled_back")
	require.Equal(t, "file\nother\nbefore\n", s.sh("ls; cat file"))
	eventually(t, "the server has started again", func() bool { return strings.HasSuffix(s.read("../served"), "before\n") })

	journal := s.welcome.Journal
	s.restart(syscall.SIGKILL)
	require.Equal(t, journal, s.welcome.Journal)
}

func TestAFaultThatTheRunnerFindsInMidFetchEndsTheWork(t *testing.T) {
	s, store := attached(t), chunks.New()
	s.sh("echo first >a; " + bulk)
	root := s.snap(store)
	s.sh("rm *")
	store.Set(snapshot.Sum([]byte("first\n")), snapshot.Encode(nil, []byte("FIRST\n")))
	key := s.begin(wire.Work{Restore: &wire.Restore{}})
	requireFailure(t, wire.ReasonSnapshotCorrupt, s.Restore(t.Context(), key, wire.Restore{Root: root}, store, nil))
	require.Contains(t, s.wait(key).requireEnd(t, wire.Failed, wire.ReasonSnapshotCorrupt).Message, `"a"`)
	require.Empty(t, s.sh("ls"))
}

func TestTheLastCaptureHasWhatProcessesSaved(t *testing.T) {
	line := "trap 'echo saved >>state; exit' TERM; echo $$ >>../pids; while :; do sleep 0.01; done"
	s, store := attachedWith(t, wire.Setup{GracePeriod: patience, Servers: []wire.Server{{Name: "s", Argv: shell(line).Argv}}}), chunks.New()
	starts := func() int { return strings.Count(s.read("../pids"), "\n") }
	eventually(t, "the server has started", func() bool { return starts() == 1 })
	requireFailure(t, "busy", s.captureCall(t.Context(), "", wire.Capture{Alone: true}, snapshot.Discard{})())
	s.sh("true")

	_, err := s.Freeze(t.Context())
	require.NoError(t, err)
	last, err := s.Capture(t.Context(), "", wire.Capture{Last: true}, store, nil)
	require.NoError(t, err)
	require.Equal(t, "saved\n", s.read("state"))
	require.ErrorIs(t, s.Start(t.Context(), wire.Work{Key: newKey(), Exec: shell("true")}), wire.ErrQuiesced)
	assert.Never(t, func() bool { return starts() > 1 }, 300*time.Millisecond, 5*time.Millisecond)
	again, err := s.Capture(t.Context(), "", wire.Capture{Alone: true}, snapshot.Discard{}, nil)
	require.NoError(t, err)
	require.Equal(t, last, again)

	s.attach()
	eventually(t, "the server has started again", func() bool { return starts() == 2 })
}

func TestNothingRunsInAForkBeforeItIsFilled(t *testing.T) {
	origin, store := attached(t), chunks.New()
	origin.sh("echo seed >file")
	root := origin.snap(store)

	s := newSandbox(t)
	s.serve()
	greet := func() (used bool) {
		s.fence++
		var err error
		s.Client, s.welcome, err = s.hello(wire.Hello{Owner: owner, PodUID: podUID, Fence: s.fence, Restoring: true, Setup: wire.Setup{
			Servers: []wire.Server{{Name: "s", Argv: shell("ls >>../served; exec sleep 600").Argv}},
		}})
		require.NoError(t, err)
		s.results = map[string]*result{}
		return s.welcome.Used
	}
	require.False(t, greet())
	requireFailure(t, wire.ReasonSnapshotCorrupt, s.rollBack(chunks.New(), root))
	requireFailure(t, "busy", s.Start(t.Context(), wire.Work{Key: newKey(), Exec: shell("true")}))
	_ = s.signal(syscall.SIGKILL)
	s.serve()
	require.False(t, greet())
	require.NoFileExists(t, filepath.Join(s.root, "served"))

	require.NoError(t, s.rollBack(store, root))
	require.Equal(t, "seed\n", s.sh("cat file"))
	eventually(t, "the server has seen the files", func() bool { return s.read("../served") == "file\n" })
	_ = s.signal(syscall.SIGKILL)
	s.serve()
	require.True(t, greet())
	s.sh("true")
}

func TestARunnerThatIsKilledInARollbackFinishesIt(t *testing.T) {
	s, store := attached(t), chunks.New()
	s.sh("for i in $(seq 1000 2500); do echo old >$i; done")
	root := s.snap(store)
	s.sh("for i in $(seq 1000 2500); do echo newer >$i; done")
	client, result := s.Client, make(chan error, 1)
	go func() { result <- client.Restore(t.Context(), "", wire.Restore{Root: root}, store, nil) }()
	for len(result) == 0 && s.read("1000") == "newer\n" {
		time.Sleep(100 * time.Microsecond)
	}
	s.restart(syscall.SIGKILL)
	require.Equal(t, strings.Repeat("old\n", 1501), s.sh("cat *"))
	require.NoDirExists(t, filepath.Join(s.root, "journal/snapshots/stage"))
}
