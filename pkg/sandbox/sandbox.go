// Package sandbox is the boundary between a session and the place where it runs.
//
// A [Provider] changes what is wanted and returns at once; it never waits for a sandbox to
// become ready or to stop. Callers learn of that from [Provider.Watch] or [Provider.Get].
// Every method is safe to repeat. A read that failed is an error, never [PhaseAbsent].
package sandbox

import (
	"context"
	"errors"
	"io"
)

// Ref names one sandbox of a session. Providers derive object names from it,
// so whoever holds a Ref can find what a crashed Create left behind.
type Ref struct {
	Tenant  string `json:"tenant"`
	Session string `json:"session"`
	// Incarnation rises with each sandbox that a session name has had.
	Incarnation uint64 `json:"incarnation"`
	// Namespace is the Kubernetes namespace. The local provider only reports it back.
	Namespace string `json:"namespace,omitempty"`
}

// Spec describes a sandbox to create.
type Spec struct {
	Ref
	// Pool names the SandboxWarmPool to claim from.
	Pool string
}

// Phase is where a sandbox stands.
type Phase string

// The phases of a sandbox.
const (
	// PhaseAbsent means that nothing of the sandbox is left, its pod and workspace included.
	PhaseAbsent Phase = "absent"
	// PhasePending means that it is meant to run and does not yet. Status.Message says why.
	PhasePending Phase = "pending"
	// PhaseReady means that the pod named by Status.PodUID runs and can be dialled.
	PhaseReady Phase = "ready"
	// PhaseSuspending means that it is meant to be suspended and its pod is still there.
	PhaseSuspending Phase = "suspending"
	// PhaseSuspended means that the pod is gone and the workspace is kept.
	PhaseSuspended Phase = "suspended"
	// PhaseRefused means that it will not start until someone changes something.
	PhaseRefused Phase = "refused"
	// PhaseDeleting means that it is being deleted and some part is still there.
	PhaseDeleting Phase = "deleting"
)

// Status is the whole observed state of a sandbox, never a difference from an earlier one.
type Status struct {
	Ref   Ref   `json:"ref"`
	Phase Phase `json:"phase"`
	// Name is the name of the Sandbox and its pod. It is empty until one is bound.
	Name string `json:"name,omitempty"`
	// UID identifies the Sandbox. Another UID under the same Ref is another workspace.
	UID string `json:"uid,omitempty"`
	// Generation rises with each suspend and resume, and Phase is true of that generation:
	// a Status with a lower one than Suspend or Resume returned is stale.
	Generation int64 `json:"generation,omitempty"`
	// PodUID identifies the pod. Each resume gives a new one.
	PodUID string `json:"podUid,omitempty"`
	// Warm reports that the sandbox came out of a pool.
	Warm bool `json:"warm,omitempty"`
	// Message is the cluster's own explanation of a phase other than ready.
	Message string `json:"message,omitempty"`
}

// Endpoint says which runner to dial.
type Endpoint struct {
	Ref Ref
	// Name is Status.Name.
	Name string
	// Container is the container that holds the runner.
	Container string
}

// Provider runs sandboxes.
//
// Suspend and Resume take a fence, a number that rises with every attempt made for a session.
// A call with a lower fence than one already applied changes nothing and returns [ErrStale],
// so an attempt that was given up on cannot undo a later one.
type Provider interface {
	// Create asks for a running sandbox. One that already exists is adopted as it is if it
	// carries this Ref's mark, and refused otherwise.
	Create(ctx context.Context, spec Spec) (Status, error)
	// Suspend asks for the pod to go and the workspace to stay. If there is no Sandbox to
	// suspend, it changes nothing and the Status says so: absent, pending, refused or deleting.
	Suspend(ctx context.Context, ref Ref, fence uint64) (Status, error)
	// Resume asks for a pod again. It never creates a sandbox, and changes nothing but the
	// fence of one that runs.
	Resume(ctx context.Context, ref Ref, fence uint64) (Status, error)
	// Delete asks for the sandbox and its workspace to go, and returns deleting or absent.
	// It leaves alone, and reports as absent, an object that does not carry this Ref's mark.
	Delete(ctx context.Context, ref Ref) (Status, error)
	// Get reads the current state from the source, not from a cache.
	Get(ctx context.Context, ref Ref) (Status, error)
	// Watch calls report with the state of every sandbox of this installation, and again
	// after each change, until ctx ends. Reports may be late, merged or repeated.
	// report must not block.
	Watch(ctx context.Context, report func(Status)) error
	// Dial opens a byte stream to the runner. ctx bounds only the opening. A stream that ends
	// says nothing about the work behind it.
	Dial(ctx context.Context, endpoint Endpoint) (io.ReadWriteCloser, error)
}

var (
	// ErrRefused marks a failure that repeating the call will not cure: a denied permission,
	// a rejected object, a name that belongs to someone else.
	ErrRefused = errors.New("refused")
	// ErrStale marks a call whose fence has been overtaken.
	ErrStale = errors.New("overtaken by a later attempt")
)
