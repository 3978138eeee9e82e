package session_test

import (
	"maps"
	"slices"
	"strconv"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// cluster models agent-sandbox and the watcher.
type cluster struct {
	// boxes are by incarnation.
	boxes map[uint64]box
	// beganAs has the id of each that was a spare, even once it is gone.
	beganAs map[uint64]string
	uids    int
	// reports are all the statuses there have been, and unreported those not yet signalled.
	reports, unreported []sandbox.Status
	// missed says that news of a resting sandbox was lost: no watcher ran, or reading it was refused.
	missed bool

	// apiFault and runnerFault are how calls fail, if they do.
	apiFault, runnerFault signals.Fault
	stalled, watcherDown  bool
	// badTemplate has new sandboxes refused, and badPool has them fail the bind check.
	badTemplate, badPool bool
	// secondVolume says that sandboxes have one.
	secondVolume bool
	// newerRunner says that the template has one.
	newerRunner bool
	// nodeFull says that a shrunk pod cannot have its requests back, and noFreezer that runners cannot freeze.
	nodeFull, noFreezer bool
	// shrunk is the pod whose requests are cut, if any.
	shrunk string
}

type box struct {
	uid, pod, storage                          string
	generation                                 int64
	warm                                       bool
	ended                                      sandbox.Ending
	suspended, ready, deleting, refused, unfit bool
}

func refOf(incarnation uint64) sandbox.Ref {
	return sandbox.Ref{Tenant: address.Tenant, Session: address.Session, Incarnation: incarnation, Namespace: catalog.DefaultNamespace}
}

func (c *cluster) uid(prefix string) string {
	c.uids++
	return prefix + strconv.Itoa(c.uids)
}

func (c *cluster) status(incarnation uint64) sandbox.Status {
	ref := refOf(incarnation).WithSpare(c.beganAs[incarnation])
	if b, exists := c.boxes[incarnation]; exists {
		return b.status(ref)
	}
	return sandbox.Status{Ref: ref, Phase: sandbox.PhaseAbsent}
}

func (b box) status(ref sandbox.Ref) sandbox.Status {
	status := sandbox.Status{Ref: ref, Name: b.uid, UID: b.uid, PodUID: b.pod, Storage: b.storage, Generation: b.generation, Warm: b.warm, Ended: b.ended}
	switch {
	case b.deleting:
		status.Phase = sandbox.PhaseDeleting
	case b.suspended && b.pod != "":
		status.Phase = sandbox.PhaseSuspending
	case b.suspended:
		status.Phase = sandbox.PhaseSuspended
	case b.refused:
		status.Phase = sandbox.PhaseRefused
	case b.ready:
		status.Phase = sandbox.PhaseReady
	default:
		status.Phase = sandbox.PhasePending
	}
	return status
}

func (c *cluster) changed(incarnation uint64) {
	status := c.status(incarnation)
	c.reports, c.unreported = append(c.reports, status), append(c.unreported, status)
}

func (c *cluster) create(incarnation uint64, onDemand bool) {
	if _, exists := c.boxes[incarnation]; !exists {
		c.boxes[incarnation] = box{uid: c.uid("S"), storage: c.uid("V"), generation: 1, warm: !onDemand, refused: c.badTemplate, unfit: c.badPool && !onDemand}
		delete(c.beganAs, incarnation)
		c.changed(incarnation)
	}
}

// edit changes a sandbox if it exists, and reports whether that made a difference.
func (c *cluster) edit(incarnation uint64, change func(*box)) bool {
	before, exists := c.boxes[incarnation]
	after := before
	if change(&after); !exists || after == before {
		return false
	}
	c.boxes[incarnation] = after
	c.changed(incarnation)
	return true
}

func (b *box) suspend() { b.setSuspended(true) }
func (b *box) resume()  { b.setSuspended(false) }
func (b *box) remove()  { b.deleting = true }
func (b *box) losePod() { b.pod, b.ready = "", false }

func (b *box) setSuspended(suspended bool) {
	if b.suspended != suspended && !b.deleting {
		b.suspended = suspended
		b.generation++
	}
}

// reconcile takes one of the controller's steps, and reports whether there was any.
func (c *cluster) reconcile() bool {
	if c.stalled {
		return false
	}
	for _, incarnation := range slices.Sorted(maps.Keys(c.boxes)) {
		if c.boxes[incarnation].deleting {
			delete(c.boxes, incarnation)
			c.changed(incarnation)
			return true
		}
		if c.edit(incarnation, func(b *box) {
			switch {
			case b.suspended || b.refused:
				b.losePod()
			case b.pod == "":
				b.pod = c.uid("P")
			default:
				b.ready = true
			}
		}) {
			return true
		}
	}
	return false
}
