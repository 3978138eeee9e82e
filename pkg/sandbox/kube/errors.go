package kube

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

var errRaced = errors.New("it changed after it was read")

// failed says what failed, and marks what repeating will not cure. A 404 that gets this far is
// about the namespace or the resource type, not the object.
func failed(action string, err error) error {
	switch {
	case apierrors.IsNotFound(err) && namedIn(err) == "":
		return fmt.Errorf("%w: %s: %w (is agent-sandbox installed, with its extensions?)", sandbox.ErrDenied, action, err)
	case apierrors.IsForbidden(err), apierrors.IsBadRequest(err):
		// Either is also how an admission webhook says no.
		return fmt.Errorf("%w: %s: %w", sandbox.ErrDenied, action, err)
	case apierrors.IsNotFound(err), apierrors.IsInvalid(err):
		return fmt.Errorf("%w: %s: %w", sandbox.ErrRefused, action, err)
	}
	return fmt.Errorf("%s: %w", action, err)
}

// writeFailed is failed for a write that depends on an earlier read.
func writeFailed(action, name string, err error) error {
	if apierrors.IsConflict(err) || isMissing(err, name) {
		return fmt.Errorf("%s %s: %w", action, name, errRaced)
	}
	return failed(action+" "+name, err)
}

// isMissing reports whether the API server itself said that this very object does not exist.
func isMissing(err error, name string) bool {
	return apierrors.IsNotFound(err) && namedIn(err) == name
}

// namedIn returns the name of the object that the API server's error is about, if it is about one.
func namedIn(err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	// For a bare 404, from a proxy or for an unknown type, client-go fills in the name itself.
	if !ok || status.ErrStatus.Details == nil || apierrors.IsUnexpectedServerError(err) {
		return ""
	}
	return status.ErrStatus.Details.Name
}
