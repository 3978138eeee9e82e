package hold

import (
	"errors"
	"fmt"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// sandboxError is a failure of the provider or the runner, as opposed to one of our own.
type sandboxError struct{ error }

func (e sandboxError) Unwrap() error { return e.error }

// OfSandbox marks an error, if there is one, as the provider's or the runner's.
func OfSandbox(err error) error {
	if err == nil {
		return nil
	}
	return sandboxError{err}
}

// IsSandbox reports whether an error has that mark.
func IsSandbox(err error) bool { return errors.As(err, new(sandboxError)) }

// Refused marks a failure of the sandbox as one that trying again will not cure.
func Refused(err error) error { return sandboxError{fmt.Errorf("%w: %w", sandbox.ErrRefused, err)} }

// MessageError is a failure that may be the doing of one stored message.
type MessageError struct {
	Err     error
	Message string
}

func (e MessageError) Error() string { return e.Err.Error() }
func (e MessageError) Unwrap() error { return e.Err }
