package envd

import (
	"context"
	"strings"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/e2b/envd/spec"
)

var eventTypes = map[events.ChangeKind]spec.EventType{
	events.ChangeCreate: spec.EventType_EVENT_TYPE_CREATE,
	events.ChangeWrite:  spec.EventType_EVENT_TYPE_WRITE,
	events.ChangeRemove: spec.EventType_EVENT_TYPE_REMOVE,
	events.ChangeRename: spec.EventType_EVENT_TYPE_RENAME,
	events.ChangeChmod:  spec.EventType_EVENT_TYPE_CHMOD,
}

var errMissed = incomplete("the watch has missed changes, as too many came at once; look at the files again")

// watchOf always asks for entries, by which a new file's content is noticed.
func (c *call) watchOf(in *spec.WatchRequest) events.FileWatch {
	folder := strings.TrimSuffix(c.path(in.GetPath()), "/") + "/"
	return events.FileWatch{Path: folder, Recursive: in.GetRecursive(), Entries: true, Queue: overtake}
}

// changesOf returns E2B's events for a change that follows one of the kind before.
func changesOf(change events.FileChange, before events.ChangeKind, withEntry bool) []*spec.Change {
	eventType, known := eventTypes[change.Kind]
	if !known {
		return nil
	}
	changes := []*spec.Change{{Name: change.Path, Type: eventType}}
	// An upload appears whole. On E2B it is written in place, so programs wait for a write.
	if e := change.Entry; change.Kind == events.ChangeCreate && before != events.ChangeRename && e != nil && e.Type == "file" && e.Size > 0 {
		changes = append(changes, &spec.Change{Name: change.Path, Type: spec.EventType_EVENT_TYPE_WRITE})
	}
	for _, c := range changes {
		if withEntry {
			c.Entry = entryOf(change.Entry)
		}
	}
	return changes
}

type watched struct {
	events.FileChange
	err error
}

// watchDir's watch ends with the call, or with its lease if the gateway is killed.
func (c *call) watchDir(ctx context.Context, in *spec.WatchRequest, send func(*spec.WatchNews) error) error {
	work, err := c.Session.Start(ctx, new(c.watchOf(in)))
	if err != nil {
		return err
	}
	defer holdLease(ctx, c.Store.Leases(), c.Session.Address(), work.Source(), work.ID())()
	ctx, cancel := context.WithCancel(ctx)
	seen := make(chan watched)
	go func() {
		defer close(seen)
		for change, err := range work.Changes(ctx) {
			seen <- watched{change, err}
		}
	}()
	defer func() {
		// This waits for the watch's cancel to be sent, which a stopping gateway would cut off.
		for cancel(); (<-seen).Kind != ""; {
			continue
		}
	}()
	var keepAlive <-chan time.Time
	for before := events.ChangeReady; ; {
		var news []*spec.WatchNews
		select {
		case <-c.Stopping.Done():
			return errStopping
		case <-keepAlive:
			news = append(news, &spec.WatchNews{Keepalive: &spec.Nothing{}})
		case change := <-seen:
			switch {
			case change.err != nil:
				return change.err
			case change.Kind == events.ChangeMissed:
				return errMissed
			case change.Kind == events.ChangeReady:
				news, keepAlive = append(news, &spec.WatchNews{Start: &spec.Nothing{}}), time.Tick(c.keepAliveEvery())
			}
			for _, told := range changesOf(change.FileChange, before, in.GetIncludeEntry()) {
				news = append(news, &spec.WatchNews{Filesystem: told})
			}
			before = change.Kind
		}
		for _, message := range news {
			if err := send(message); err != nil {
				return err
			}
		}
	}
}
