package reaper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	listTimeout = 2 * time.Minute
	// judgeTimeout runs from before the evidence is read, so a pass that stalls deletes nothing late.
	judgeTimeout = 20 * time.Second
	// lateness is the longest after its session is done with it that a sandbox can still come to
	// exist, by a create that was under way. It allows for clocks that differ.
	lateness = 10 * time.Minute
)

// search lists a namespace's sandboxes, once in a pass.
func (p *pass) search(ctx context.Context, namespace string) {
	if _, tried := p.searched[namespace]; tried {
		return
	}
	call, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	refs, err := p.Provider.List(call, namespace)
	p.searched[namespace] = err == nil
	if errors.Is(err, sandbox.ErrRefused) && !slices.Contains(p.Namespaces, namespace) {
		p.retired[namespace] = true
		return
	}
	p.check(ctx, "namespace "+namespace, err)
	for _, ref := range refs {
		if ref.IsSpare() {
			p.spares = append(p.spares, ref)
			continue
		}
		address := events.Address{Tenant: ref.Tenant, Session: ref.Session}
		if err := address.Validate(); err != nil {
			// The mark was edited, and its names must not get into a subject.
			p.check(ctx, "a sandbox in namespace "+namespace, err)
			continue
		}
		p.sandboxes[address] = append(p.sandboxes[address], ref)
	}
}

// account searches the record's namespace, and strikes off the sandbox that is in use: leaving one
// alone needs no fresh evidence. It reports whether a workspace that should be there was not listed.
func (p *pass) account(ctx context.Context, address events.Address, rec *record.Record) (missing bool) {
	if rec.Namespace != "" {
		p.search(ctx, rec.Namespace)
	}
	found := p.sandboxes[address]
	others := slices.DeleteFunc(found, func(ref sandbox.Ref) bool { return inUse(ref, rec) })
	if p.sandboxes[address] = others; len(others) == 0 {
		delete(p.sandboxes, address)
	}
	return rec.Open && rec.Workspace != "" && p.searched[rec.Namespace] && len(others) == len(found)
}

// notify tells a session at rest that its sandbox is gone. No watcher reports a deletion from
// while it was down, and only a session at rest would not notice.
func (p *pass) notify(ctx context.Context, address events.Address, rec *record.Record) error {
	if !rec.Rests() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, judgeTimeout)
	defer cancel()
	// The listing may be older than the sandbox.
	status, err := p.Provider.Get(ctx, rec.Ref(address))
	if err != nil || status.Phase != sandbox.PhaseAbsent {
		return err
	}
	return p.do(Finding{Notify, "session " + address.String(), "its sandbox is gone"}, func() error { return p.Workflows.Observe(ctx, status) })
}

// inUse holds of a sandbox that is unfit or closing too: the session's own tasks delete that.
func inUse(ref sandbox.Ref, rec *record.Record) bool {
	return rec.Open && ref.Incarnation == rec.Incarnation && ref.Namespace == rec.Namespace
}

// judge decides on a sandbox by a record that is read after it. A record names each sandbox before
// it is created and never goes back to one, so neither a start nor a reopening can race with this.
func (p *pass) judge(ctx context.Context, address events.Address, ref sandbox.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, judgeTimeout)
	defer cancel()
	status, err := p.Provider.Get(ctx, ref)
	if err != nil || status.Phase == sandbox.PhaseAbsent {
		return err
	}
	rec, err := p.Store.Record(ctx, address)
	if err != nil || inUse(ref, rec) {
		return err
	}
	orphan, why := evidence(status, rec)
	if !orphan && !p.DeleteUnaccounted {
		p.report(Finding{Leave, describe(ref), why})
		return nil
	}
	return p.do(Finding{Delete, describe(ref), why}, func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		_, err := p.Provider.Delete(ctx, ref)
		return err
	})
}

// evidence reports whether a record shows that its session is done with a sandbox that is not in use.
//
// A session asks for each incarnation's deletion before it moves past it, even under a record that
// was made afresh. But numbers start again when a name is forgotten or NATS comes back empty, so a
// record restored from before that can seem to have passed a sandbox that it never knew. The
// sandbox's age tells.
func evidence(status sandbox.Status, rec *record.Record) (orphan bool, why string) {
	doneAt, why := cmp.Or(rec.DiscardedAt, rec.OpenedAt), fmt.Sprintf("the session has gone on to sandbox %d", rec.Incarnation)
	switch ref := status.Ref; {
	case rec.Incarnation == 0:
		return false, "there is no record of the session having been opened"
	case ref.Incarnation > rec.Incarnation:
		return false, fmt.Sprintf("the session's record goes only as far as sandbox %d", rec.Incarnation)
	case ref.Namespace != rec.Namespace:
		return false, "the session's record names namespace " + rec.Namespace
	case ref.Incarnation == rec.Incarnation:
		doneAt, why = rec.ChangedAt, "the session was closed at "+stamp(rec.ChangedAt)
	}
	switch {
	case status.Phase == sandbox.PhaseDeleting:
	case status.Created.IsZero():
		return false, why + ", but the sandbox's age is unknown"
	case status.Created.After(doneAt.Add(lateness)):
		return false, why + ", but the record may not know of one made as late as " + stamp(status.Created)
	}
	return true, why
}

func describe(ref sandbox.Ref) string {
	return fmt.Sprintf("sandbox %d of %s/%s in %s", ref.Incarnation, ref.Tenant, ref.Session, ref.Namespace)
}
