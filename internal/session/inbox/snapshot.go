package inbox

import (
	"fmt"
	"slices"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// To take or restore a snapshot is work like any other, but that its bytes pass through the worker.

const noStore = "this installation has no store for snapshots: give the worker --snapshot-url"

// Snapshot is one that the tenant has.
type Snapshot struct {
	events.Snapshot
	Env map[string]string
}

// FindSnapshot asks what a reference stands for.
type FindSnapshot struct {
	Ref      string
	Confined bool

	// One of these is the answer.
	Found   *Snapshot
	Refusal *events.Refusal
}

// CopySnapshot asks for a new snapshot with the files of another, which takes no runner.
type CopySnapshot struct {
	Key, From string
	Work      record.SnapshotWork

	Result events.Result
	// Damaged says that it has failed because From cannot be read.
	Damaged bool
}

// Convey moves the bytes of work that has started. Its outcome comes through the outbox.
type Convey struct {
	Key  string
	Work record.SnapshotWork
}

// Compare asks whether the workspace is that of a snapshot, with no process left to change it. If
// so, none starts until the next attachment.
type Compare struct {
	ID string

	Likeness record.Likeness
}

// Taken is the result of a snapshot.create whose snapshot exists.
func Taken(s events.Snapshot) events.Result {
	return events.Result{Outcome: events.OutcomeOK, Snapshot: s.ID, Size: &s.Size, Added: &s.Added, Files: &s.Files}
}

// idFor depends only on the stored message, so that no repeat makes a second snapshot.
func (in *Inbox) idFor(c *candidate) string {
	return events.SnapshotPrefix + record.WorkKey(in.address.String(), fmt.Sprint(c.name(), "-", c.storedAt.UnixNano(), "-", c.key))
}

func (in *Inbox) find(ref string, confined bool) *FindSnapshot {
	return ask(in, [2]any{ref, confined}, &FindSnapshot{Ref: ref, Confined: confined})
}

// copied deals with a snapshot.create that a task had copied for when it was cut off. No entry says so.
func (in *Inbox) copied(c *candidate) (seen bool) {
	if _, creates := c.Request.(*events.SnapshotCreate); !creates || !in.config.Snapshots {
		return false
	}
	own := in.find(in.idFor(c), true)
	if own != nil && own.Found != nil {
		in.answer(c, Taken(own.Found.Snapshot))
	}
	return own == nil || own.Found != nil
}

// lookUp gives an event the snapshot that it names, and reports whether that is known.
func (in *Inbox) lookUp(c *candidate) (known bool) {
	ref, confined := events.SnapshotOf(c.Request), c.Confined
	if create, creates := c.Request.(*events.SnapshotCreate); creates && create.Name != "" {
		ref, confined = create.Name, true
	}
	if ref == "" || !in.config.Snapshots || in.forkedBy(c) {
		return true
	}
	if c.named = in.find(ref, confined); c.named == nil {
		return false
	}
	if _, opens := c.Request.(*events.SessionOpen); opens && c.named.Found != nil && c.Profile == "" && !in.record.Open {
		input := *c.Input
		input.Profile, c.Input = c.named.Found.Profile, &input
	}
	return true
}

func (in *Inbox) judgeSnapshot(c *candidate, profile catalog.Profile) *events.Refusal {
	create, creates := c.Request.(*events.SnapshotCreate)
	_, restores := c.Request.(*events.SnapshotRestore)
	switch r := in.record; {
	case !creates && events.SnapshotOf(c.Request) == "":
		return nil
	case !in.config.Snapshots:
		return refuse(events.ReasonUnsupported, noStore)
	case creates && c.Confined && create.Labels[events.TemplateLabel] != "":
		return refuse(events.ReasonDenied, "a token for one session cannot name a template (the label %s), which is the whole tenant's; leave the name out", events.TemplateLabel)
	case c.named == nil, creates && c.named.Found == nil:
		return nil
	case creates:
		return refuse(events.ReasonConflict, "the session already has a snapshot named %q; delete it, or choose another name", create.Name)
	case c.named.Refusal != nil:
		return c.named.Refusal
	case restores && profile.Tools.Write.Off:
		return refuse(events.ReasonDenied, "a rollback is denied by the profile's tools.write")
	case !restores && r.Open && r.Seed != c.named.Found.ID:
		return refuse(events.ReasonConflict, "the session is already open, and only a new one can be a fork; a rollback would replace its files")
	}
	return in.judgeCrossing(c.named.Found.Profile, profile, restores)
}

// judgeCrossing keeps a snapshot from carrying files round a profile's tool policy.
func (in *Inbox) judgeCrossing(from string, into catalog.Profile, overwrites bool) *events.Refusal {
	// A profile that has been removed forbids nothing.
	switch origin, _ := in.config.Catalog.Resolve(in.address.Tenant, from); {
	case from == into.Name:
	case policy.Policy{Read: origin.Tools.Read}.Restricts():
		return refuse(events.ReasonDenied, "the snapshot's profile %q limits tools.read, so its files cannot go to the profile %q", from, into.Name)
	case overwrites && policy.Policy{Write: into.Tools.Write}.Restricts():
		return refuse(events.ReasonDenied, "the profile %q limits tools.write, so it cannot be rolled back to files of the profile %q", into.Name, from)
	}
	return nil
}

// snapshotWork returns nil for any other work.
func (in *Inbox) snapshotWork(c *candidate) *record.SnapshotWork {
	switch request := c.Request.(type) {
	case *events.SnapshotCreate:
		return &record.SnapshotWork{ID: in.idFor(c), Create: request}
	case *events.SnapshotRestore:
		return &record.SnapshotWork{ID: c.named.Found.ID}
	}
	return nil
}

// copyCurrent spares a sleeper the wake for a snapshot.create, if it has a snapshot that is current.
func (in *Inbox) copyCurrent(c *candidate) {
	r, work := in.record, in.snapshotWork(c)
	if work == nil || work.Create == nil || r.CurrentSnapshot() == "" || c.entry.Journal != "" && c.entry.Result == nil {
		return
	}
	switch copied := ask(in, c.Item, &CopySnapshot{Key: c.key, From: r.CurrentSnapshot(), Work: *work}); {
	case copied == nil:
	case (copied.Result.Reason == events.ReasonNotFound || copied.Damaged) && r.Seed == "":
		// The volume still has the files.
		r.Rebase("")
	default:
		// One with a ttl, such as a fork's, is likely to go before the other.
		if copied.Result.Outcome == events.OutcomeOK && r.Seed == "" && work.Create.TTL == nil {
			r.Base = work.ID
		}
		in.answer(c, copied.Result)
	}
}

// unsettled reports whether there is work that has to end before a snapshot is taken or restored.
func (r *runner) unsettled() bool {
	return r.upload != nil || slices.ContainsFunc(r.jobs, func(j *job) bool { return !j.entry.Background || j.fetching || j.endsByItself() })
}

// convey has the bytes of a job moved, if it is one for a snapshot.
func (in *Inbox) convey(j *job) {
	switch {
	case j.entry.Snapshot == nil || j.entry.Result != nil || j.fetching:
	case in.config.Snapshots:
		in.record.Do(Convey{Key: j.entry.Key, Work: *j.entry.Snapshot})
	default:
		in.cancelJob(j, noStore)
	}
}

// conveyed takes note of how a job has ended, if it was one for a snapshot.
func (in *Inbox) conveyed(j *job, result *events.Result) {
	if j.entry.Snapshot == nil {
		return
	}
	in.allowForFreeze(j)
	if in.record.Transfer = nil; result.Outcome == events.OutcomeOK {
		result.Snapshot = j.entry.Snapshot.ID
		in.record.Rebase(result.Snapshot)
	}
}

// allowForFreeze gives other jobs the time for which one for a snapshot may have stopped the runner's clock.
func (in *Inbox) allowForFreeze(ended *job) {
	frozen := in.now.Sub(ended.entry.HandedAt)
	if frozen <= 0 || ended.entry.Result != nil {
		return
	}
	for _, j := range in.runner.jobs {
		if j == ended || j.due.IsZero() {
			continue
		}
		if j.due = j.due.Add(frozen); !j.entry.Deadline.IsZero() && j.entry.Result == nil {
			j.entry.Deadline = j.entry.Deadline.Add(frozen)
			in.record.Do(saving(j.entry))
		}
	}
}

// conveying reports whether a snapshot's bytes are on their way.
func (r *runner) conveying() bool {
	return r.filling || slices.ContainsFunc(r.jobs, func(j *job) bool { return j.entry.Snapshot != nil })
}

// Progressed says how far that is.
func (in *Inbox) Progressed(transfer events.Transfer) {
	if r := in.record; in.runner.conveying() && (r.Transfer == nil || *r.Transfer != transfer) {
		r.Transfer = &transfer
		r.Save()
	}
}

// Overdue cancels work whose bytes have taken too long.
func (in *Inbox) Overdue(key, why string) {
	if j := in.runner.job(key); j != nil {
		in.cancelJob(j, why)
	}
}

// compared finds out, as the session falls asleep, whether its last snapshot is current. It reports
// whether that is known.
func (in *Inbox) compared() bool {
	r, harness := in.record, in.profile().Harness
	// A harness that the template starts may be in a container that the runner cannot see.
	if r.Base == "" || r.Likeness != "" || !in.config.Snapshots || len(in.runner.jobs) > 0 || harness != nil && len(harness.Argv) == 0 {
		return true
	}
	compare := ask(in, nil, &Compare{ID: r.Base})
	if compare != nil {
		r.Likeness = compare.Likeness
		r.SaveLater()
	}
	return compare != nil
}

// doubtLikeness comes before the runner is reached, since that starts its servers.
func (in *Inbox) doubtLikeness() {
	if r := in.record; r.Likeness == record.Same {
		r.Likeness = ""
		r.Save()
	}
}
