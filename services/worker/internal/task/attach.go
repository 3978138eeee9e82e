package task

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// runnerTimeout bounds the opening of the stream, and each call on it. It is longer than the
// runner waits for room in its journal, so that its own refusal comes first.
const runnerTimeout = 40 * time.Second

// After its timeout or cancel, a job may be silent for overdueAfter, and has hopelessAfter to
// deliver the rest of its output.
const (
	overdueAfter  = time.Minute
	hopelessAfter = 10 * time.Minute
)

var errWorkspaceLost = errors.New("the workspace's volume was replaced by an empty one")

var errVolatile = errors.New("the template has no persistent volume at /sandbox, so the files would go at the first sleep: " +
	"give it one, or say ephemeral: true in the profile and open a new session")

// attachment is the held stream to a runner, and the work under way there.
type attachment struct {
	*wire.Client
	// setup is what the runner was given, and outdated says that it no longer holds.
	setup    wire.Setup
	outdated bool
	lease    lease

	jobs map[string]*job
	// limit is how many jobs may hold the queue at once.
	limit int
	// received is the offset of the last record taken from the outbox.
	received uint64
	// unacknowledged counts the ended jobs that the runner may not yet forget.
	unacknowledged int
	// progressed says that the attachment has started work or brought a new result.
	progressed bool
	// draining says that Serve is waiting for its transfers in order to return.
	draining bool

	// upload is the object being sent ahead of the event at the head of the queue.
	upload *upload
	// transferred takes what is to be done, on Serve's goroutine, when a transfer ends.
	transferred chan func(context.Context) error
	transfers   sync.WaitGroup
	closed      chan struct{}

	// ending is set once Serve is winding down the runner's work.
	ending *ending
}

// job is work that the runner has started and that has no result yet.
type job struct {
	entry *record.Entry
	// published counts the bytes of output seen on this attachment.
	published int64
	// due, if set, is when the runner has to stop it. heardAt is when it last showed life.
	due, heardAt time.Time
	// takenAt is when this attachment came by it.
	takenAt time.Time
	// told says that this attachment has passed on the cancel.
	told bool
	// download is set while the outcome's content is being fetched.
	download *download
}

func newJob(entry *record.Entry) *job {
	return &job{entry: entry, due: entry.Deadline, heardAt: time.Now(), takenAt: time.Now()}
}

// full reports whether the next event has to wait.
func (a *attachment) full() bool {
	holding := 0
	for _, j := range a.jobs {
		if !j.entry.Background {
			holding++
		}
	}
	return holding >= a.limit || len(a.jobs)+a.unacknowledged >= wire.MaxRunning ||
		a.upload != nil && !a.upload.item.done || a.ending != nil
}

// busy reports whether there is work that keeps the session awake.
func (a *attachment) busy() bool {
	for _, j := range a.jobs {
		if !j.entry.LetSleep {
			return true
		}
	}
	return a.upload != nil
}

func (a *attachment) transferring() bool {
	for _, j := range a.jobs {
		if j.download != nil {
			return true
		}
	}
	return a.upload != nil
}

// close ends the stream and the transfers. Commands go on running.
func (a *attachment) close() {
	close(a.closed)
	if a.lease.abort != nil {
		a.lease.abort()
	}
	if a.upload != nil {
		a.upload.abort()
	}
	for _, j := range a.jobs {
		if j.download != nil {
			j.download.abort()
		}
	}
	_ = a.Close() // the stream has nothing to flush
	a.transfers.Wait()
}

// attach connects to the runner and takes over the work that it has.
func (r *reader) attach(ctx context.Context) error {
	if r.task.Sandbox.Volatile && !r.record.Ephemeral && r.record.Workspace == "" {
		return refused(errVolatile)
	}
	setup := r.setup()
	client, welcome, err := r.connect(ctx, setup)
	if err != nil {
		return err
	}
	client.LimitSilence(r.StreamTimeout)
	r.runner = &attachment{
		Client: client, setup: setup, jobs: map[string]*job{}, limit: 1,
		transferred: make(chan func(context.Context) error), closed: make(chan struct{}),
	}
	if profile := r.profile(); profile.Concurrent {
		r.runner.limit = profile.MaxConcurrent
	}
	if r.record.Journal != "" && r.record.Journal != welcome.Journal && welcome.WorkspaceEmpty {
		return errWorkspaceLost
	}
	if err := r.noticeRestart(ctx, welcome); err != nil {
		return err
	}
	// The ledger is read only now. An earlier task can no longer make the runner forget work,
	// so work with no result here and no place in the journal has never started.
	if err := r.adopt(ctx, welcome); err != nil {
		return err
	}
	if err := r.arrive(ctx, welcome); err != nil {
		return err
	}
	return r.keepIdentity(ctx)
}

// reviewSetup has Serve make way for one that gives the runner the present env and profile.
func (r *reader) reviewSetup() {
	if r.runner != nil && !reflect.DeepEqual(r.runner.setup, r.setup()) {
		r.runner.outdated, r.runner.draining = true, true
	}
}

// adopt makes jobs of what the runner has and was given, and loses what it ought to have.
func (r *reader) adopt(ctx context.Context, welcome wire.Welcome) error {
	expected := r.record.Unfinished
	r.record.Unfinished = nil
	for _, key := range welcome.Known {
		entry, err := r.Store.Entry(ctx, r.address, key)
		if err != nil {
			return err
		}
		if entry.Journal == welcome.Journal && r.runner.jobs[key] == nil {
			r.runner.jobs[key] = newJob(entry)
			r.record.Unfinished = append(r.record.Unfinished, key)
		}
	}
	for _, key := range expected {
		if r.runner.jobs[key] == nil {
			if err := r.settleKey(ctx, key, lost("the sandbox's journal no longer has it")); err != nil {
				return err
			}
		}
	}
	for _, j := range r.runner.jobs {
		// Work that has been reported lost must not go on unseen.
		if j.entry.Cancel != "" || j.entry.Result != nil {
			if err := r.tell(ctx, j); err != nil {
				return err
			}
		}
	}
	return nil
}

// arrive records which sandbox is in use, and announces that the session is awake.
func (r *reader) arrive(ctx context.Context, welcome wire.Welcome) error {
	record, target := r.record, r.task.Sandbox
	wasAwake, newPod := isAwake(record.Change.State), record.Pod != target.PodUID
	if newPod {
		record.Change.Epoch++
		record.Change.Sandbox = target.Name
		switch {
		case record.Workspace != "":
			record.Change.Launch = events.LaunchResume
		case target.Warm:
			record.Change.Launch = events.LaunchWarm
		default:
			record.Change.Launch = events.LaunchCold
		}
	}
	record.Workspace, record.Pod, record.Journal = target.UID, target.PodUID, welcome.Journal
	record.Storage, record.Hostname, record.Restarts = cmp.Or(record.Storage, target.Storage), target.Hostname, target.Restarts
	// Activity that came after a suspend was accepted still has to wake the session from it.
	record.Wake = record.Wake && len(record.Stops) > 0
	if record.Change.State != events.StateIdle || newPod {
		record.ActiveAt = time.Now().UTC()
	}
	if wasAwake && !newPod {
		return r.save(ctx)
	}

	state, cause := events.StateIdle, signals.Why{}
	if r.runner.busy() || r.workWaits(ctx) {
		state = events.StateRunning
	}
	if wasAwake {
		cause.Reason = signals.ReasonPodLost
	}
	return r.announce(ctx, state, cause)
}

// workWaits reports whether the next event is one for the runner.
func (r *reader) workWaits(ctx context.Context) bool {
	head := r.input.head()
	if head == nil {
		return false
	}
	// An event that cannot be read now fails the task when it is taken.
	input, _ := head.load(ctx)
	return input != nil && r.isWork(input)
}
