package serve

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
)

func TestARunnerThatFailsIsNotCalledAgainAndTheStoreKeepsUp(t *testing.T) {
	editor := &record.Editor{Record: &record.Record{}}
	r := &Reader{inbox: inbox.New(editor, inbox.Config{})}
	for _, key := range []string{"a", "b"} {
		editor.Do(inbox.SaveEntry{Entry: record.Entry{Key: key}})
		editor.Do(inbox.Cancel{Key: key})
	}
	var done []string
	err := r.run(t.Context(), func(_ context.Context, effect record.Effect) error {
		if cancel, ok := effect.(inbox.Cancel); ok {
			done = append(done, "cancel "+cancel.Key)
			return hold.OfSandbox(errors.New("no answer"))
		}
		done = append(done, "save "+effect.(inbox.SaveEntry).Entry.Key)
		return nil
	})
	require.True(t, hold.IsSandbox(err))
	require.Equal(t, []string{"save a", "cancel a", "save b"}, done)
}
