package client

import (
	"context"

	"github.com/lullwake/lullwake/pkg/events"
)

// Purge closes the session by force, and erases its content and that of every earlier session of its
// name. It returns what had to be kept. An outcome other than ok is a [*ResultError], and is worth another try.
func (s *Session) Purge(ctx context.Context) ([]events.Kept, error) {
	result, err := s.Do(ctx, &events.SessionPurge{})
	if err != nil {
		return nil, err
	}
	return result.Kept, result.Err()
}
