package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/lullwake/lullwake/internal/session/record"
)

// installationKey is in the bucket of tickets, where no session's key has a single token.
const installationKey = "installation"

// Installation is the worker's settings that sessions would suffer from if they were left out.
type Installation struct {
	record.Stamp
	// Sandboxes says where they are, in the words of the flags that decide it.
	Sandboxes      string `json:"sandboxes"`
	HasProfileFile bool   `json:"hasProfileFile,omitempty"`
}

// Enrol records a worker's settings, or refuses those that would forget a policy or take every
// open session's sandbox for lost.
func (s *Store) Enrol(ctx context.Context, given Installation) error {
	var known Installation
	if err := s.load(ctx, tickets, installationKey, &known); err != nil {
		return err
	}
	if given.Stamp = known.Stamp; given == known {
		return nil
	}
	if known.HasProfileFile && !given.HasProfileFile {
		return &SettingsError{"this installation has a profile file, and would lose its tenants and tool policies without it: " +
			"give --config, with a file that holds {} if the defaults are meant"}
	}
	if known.Sandboxes != "" && known.Sandboxes != given.Sandboxes {
		open, err := s.Ticketed(ctx)
		if err != nil {
			return err
		}
		if len(open) > 0 {
			return &SettingsError{fmt.Sprintf("sessions such as %s are open with %s, and with %s their workspaces would count as lost: "+
				"give the same again, or close every session first", open[0], known.Sandboxes, given.Sandboxes)}
		}
	}
	err := s.save(ctx, tickets, installationKey, &given)
	if errors.Is(err, ErrConflict) {
		return s.Enrol(ctx, given)
	}
	return err
}

// SettingsError is a refusal by [Store.Enrol].
type SettingsError struct{ cause string }

func (e *SettingsError) Error() string { return e.cause }
