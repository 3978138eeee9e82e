package serve

import (
	"context"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/pkg/events"
)

func (s *server) publishChange(ctx context.Context, publish inbox.PublishChange) error {
	entry, change := &publish.Entry, publish.Change
	id := fmt.Sprintf("change-%s-%d-%d", entry.Log, entry.Cause.Sequence, change.Index)
	change.Path = filename.Literal(change.Path)
	e, err := events.NewAnswer(s.hold.Address, id, events.TypeFileChange, time.Now(), &entry.Cause, change)
	if err != nil {
		return err
	}
	return s.hold.Store.Emit(ctx, s.hold.Address, events.KindOutput, e, id)
}
