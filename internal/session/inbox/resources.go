package inbox

import (
	"cmp"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// With less, the runner itself might not start, and no event could ask for more.
const leastMilliCPU, leastMemory = 50, 64 << 20

// Resize asks for the sandbox to have these resources, in its pod and in every later one.
type Resize struct {
	Resources events.Resources

	// Granted says that it has, and Refusal why it keeps those that it had. With neither, the call failed.
	Granted bool
	Refusal *events.Refusal
}

func judgeResources(asked *events.Resources, profile catalog.Profile) *events.Refusal {
	if asked == nil {
		return nil
	}
	judge := func(name, unit string, amount, least, limit, scale int64) *events.Refusal {
		switch {
		case amount == 0:
		case limit == 0:
			return refuse(events.ReasonDenied, "the profile %q has no limits.resources.%s, so its sessions cannot choose their %[2]s", profile.Name, name)
		case amount > limit:
			return refuse(events.ReasonDenied, "resources.%s is too high: the profile allows at most %d%s", name, limit/scale, unit)
		case amount < least:
			return refuse(events.ReasonDenied, "resources.%s is too low: a sandbox needs at least %d%s", name, least/scale, unit)
		}
		return nil
	}
	return cmp.Or(
		judge("cpu", "m", asked.MilliCPU(), leastMilliCPU, profile.Limits.MilliCPU, 1),
		judge("memory", "Mi", asked.MemoryBytes(), leastMemory, profile.Limits.Memory, 1<<20),
	)
}

func overlaid(have, asked events.Resources) events.Resources {
	return events.Resources{CPU: cmp.Or(asked.CPU, have.CPU), Memory: cmp.Or(asked.Memory, have.Memory)}
}

// resizeNextPod has the next pod of a session that has failed made at another size. Its own may be
// why it gets no pod, and so none to resize.
func (in *Inbox) resizeNextPod(asked *events.Resources) {
	if r := in.record; asked != nil && r.Resources != (events.Resources{}) && r.Resources != overlaid(r.Resources, *asked) {
		r.Resources, r.Resizing = overlaid(r.Resources, *asked), true
		r.SaveLater()
	}
}

// resized reports whether the sandbox has what a session.open asks for. If not, the event has been
// rejected, or holds the queue until there is a pod to resize: no later work runs on a guess.
func (in *Inbox) resized(c *candidate, asked *events.Resources) bool {
	if asked == nil || *asked == (events.Resources{}) {
		return true
	}
	r := in.record
	wanted := overlaid(r.Resources, *asked)
	switch {
	case !r.Resizing && wanted.MilliCPU() == r.Resources.MilliCPU() && wanted.MemoryBytes() == r.Resources.MemoryBytes():
		return true
	case in.runner == nil:
		return false
	case !r.Resizing:
		r.Resizing = true
		r.Save()
	}
	switch resize := ask(in, c.Item, &Resize{Resources: wanted}); {
	case resize == nil:
	case resize.Refusal != nil:
		in.reject(c, refuse(resize.Refusal.Reason, "%s", record.Clip("the sandbox keeps the resources that it had: "+resize.Refusal.Message)))
	case resize.Granted:
		r.Resources, r.Resizing = wanted, false
		return true
	}
	return false
}
