package sandbox

import (
	"context"
	"errors"
	"fmt"
)

// Resizer is a [Provider] that changes what a running pod asks of its node, and restarts nothing.
//
// Each call is about one pod, and changes nothing if that is gone: its successor starts at full size.
// Each takes a fence, as Suspend and Resume do and in the same series. Calls that have the same
// fence must not overlap.
type Resizer interface {
	// Shrink cuts every container's requests to almost nothing, and leaves the limits alone.
	Shrink(ctx context.Context, ref Ref, podUID string, fence uint64) error
	// Restore gives the requests back, and waits for the node's answer. After [ErrNoRoom] they stay
	// asked for: the node grants them once it can, and a repeated call tells whether it has.
	Restore(ctx context.Context, ref Ref, podUID string, fence uint64) error
	// Resize gives the pod and its successors another full size, and waits until that is in force.
	// After [ErrNoRoom] or [ErrNoResize] they have the size that they had. With no podUID it sets
	// only the size of later pods, which no node has then granted.
	Resize(ctx context.Context, ref Ref, podUID string, fence uint64, size Size) error
}

// Size is what a container may use. An amount that is zero stays as it is.
type Size struct {
	Container string
	MilliCPU  int64
	// Memory is in bytes.
	Memory int64
}

var (
	// ErrNoResize marks a resize that the cluster, its roles or the pod's kind rule out.
	ErrNoResize = errors.New("the pod cannot be resized")
	// ErrNoRoom marks a resize for which there is no room now.
	ErrNoRoom = errors.New("no room")
	// ErrNeverRoom marks an ErrNoRoom that emptying the node would not cure, such as a quota's.
	ErrNeverRoom = fmt.Errorf("%w", ErrNoRoom)
)
