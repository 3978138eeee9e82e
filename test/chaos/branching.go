package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// A branching session takes snapshots, rolls back and starts again as a fork, of any such session's
// snapshots. It keeps its lines beside the workspace, where no rollback reaches them.

// keptSnapshots is how many there are before the oldest are deleted.
const keptSnapshots = 4

// kept is a snapshot whose result was ok, and that the checker has not deleted.
type kept struct {
	id string
	// digest is that of its files, and users counts the sessions that are about to name it.
	digest string
	users  int
}

const (
	// editWork leaves a part of the last snapshot's bytes in use, and a part not.
	editWork   = "echo %[1]s >> list; head -c 600000 /dev/urandom > blob-%[2]d; sleep %.2[3]f; "
	digestWork = `echo "%s digest $(find . -type f | sort | xargs md5sum | md5sum)" >> %s; `
)

// branch is a burst of such a session. It reports whether all was answered.
func (p *producer) branch(ctx context.Context) bool {
	for range 4 {
		p.edit(ctx)
		if digest := p.look(ctx); digest != "" {
			p.keep(ctx, digest)
		}
		p.edit(ctx)
		if from := p.borrow(); from != nil {
			if p.percent(70) {
				p.rollBack(ctx, from)
			} else {
				p.fork(ctx, from)
			}
			p.history.locked(func() { from.users-- })
		}
		if p.duplicate(ctx); !p.awaitAnswers(ctx) {
			return false
		}
	}
	return true
}

func (p *producer) edit(ctx context.Context) {
	work := fmt.Sprintf(editWork, p.nextID(), p.random.IntN(5), p.between(0, 500*time.Millisecond).Seconds())
	p.send(ctx, event{kind: kindExec}, "exec", object{"command": commandScript(p.file(), p.nextID(), work)})
}

// look returns the digest of the files, which is to be one of those expected, or "" if it was not to be had.
func (p *producer) look(ctx context.Context, expected ...string) (digest string) {
	script := commandScript(p.file(), p.nextID(), fmt.Sprintf(digestWork, p.nextID(), p.file()))
	e := p.send(ctx, event{kind: kindExec, expected: expected}, "exec", object{"command": script})
	if p.await(ctx, e).Outcome == outcomeOK {
		p.patiently(ctx, p.history.holds(func() bool { digest = e.digest; return e.finished }))
	}
	return digest
}

// await returns an event's first result, or none.
func (p *producer) await(ctx context.Context, e *event) (first result) {
	p.patiently(ctx, p.history.holds(func() bool {
		if len(e.answers) > 0 {
			first = e.answers[0].result
		}
		return len(e.answers) > 0
	}))
	return first
}

func (p *producer) keep(ctx context.Context, digest string) {
	taken := p.await(ctx, p.send(ctx, event{kind: kindSnapshot}, "snapshot.create", object{}))
	var oldest *kept
	p.history.locked(func() {
		h := p.history
		if taken.Outcome == outcomeOK {
			h.kept = append(h.kept, &kept{id: taken.Snapshot, digest: digest})
		}
		if i := slices.IndexFunc(h.kept, func(k *kept) bool { return k.users == 0 }); i >= 0 && len(h.kept) > keptSnapshots {
			oldest = h.kept[i]
			h.kept = slices.Delete(h.kept, i, i+1)
		}
	})
	if oldest != nil {
		p.deleteSnapshot(ctx, oldest.id)
	}
}

func (p *producer) borrow() (k *kept) {
	dice := p.random.Int()
	p.history.locked(func() {
		if all := p.history.kept; len(all) > 0 {
			k = all[dice%len(all)]
			k.users++
		}
	})
	return k
}

func (p *producer) rollBack(ctx context.Context, to *kept) {
	before := p.look(ctx)
	switch outcome := p.await(ctx, p.send(ctx, event{kind: kindRollback}, "snapshot.restore", object{"snapshot": to.id})).Outcome; {
	case outcome == outcomeOK:
		p.look(ctx, to.digest)
	case before == "":
	case outcome == outcomeLost:
		p.look(ctx, to.digest, before)
	default:
		p.look(ctx, before)
	}
}

func (p *producer) fork(ctx context.Context, from *kept) {
	p.send(ctx, event{kind: kindClose}, "session.close", nil)
	p.life++
	if p.await(ctx, p.send(ctx, event{kind: kindFork}, "session.open", object{"from": from.id})).Outcome == outcomeOK {
		p.look(ctx, from.digest)
	}
}

func (e *event) usesSnapshot() bool {
	return e.kind == kindSnapshot || e.kind == kindRollback || e.kind == kindFork
}

func checkFiles(e *event) (kind, detail string) {
	switch {
	case e.usesSnapshot() && e.had(outcomeRejected):
		return wrongAnswer, fmt.Sprintf("(%s) was answered %q", e.kind, e.answers[0].result)
	case e.digest != "" && len(e.expected) > 0 && !slices.Contains(e.expected, e.digest):
		return wrongFiles, fmt.Sprintf("found files with the digest %s, and not one of %q", e.digest, e.expected)
	}
	return "", ""
}

// checkStoreFailure allows one only while the store, or the catalog in NATS, was away.
func (h *history) checkStoreFailure(e *event) (kind, detail string) {
	if len(e.answers) == 0 || e.answers[0].Reason != reasonStore || h.metBy(e, func(f *fault) bool {
		return f.kind.part == "store" || f.kind.part == "nats" || f.kind.hidesNATS
	}) {
		return "", ""
	}
	return wrongAnswer, fmt.Sprintf("was answered %q, though the store was there", e.answers[0].result)
}
