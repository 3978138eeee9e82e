// Package sandbox is the boundary between a session and the place where it runs.
//
// A [Provider] changes what is wanted and returns at once; it never waits for a sandbox to
// become ready or to stop. Callers learn of that from [Provider.Watch] or [Provider.Get].
// Every method is safe to repeat. A read that failed is an error, never [PhaseAbsent].
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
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
	// Spare is the id of a sandbox that was made ahead of need, and names it for good. See [Assigner].
	Spare string `json:"spare,omitempty"`
}

// Spec describes a sandbox to create.
type Spec struct {
	Ref
	Settings
	// Pools name SandboxWarmPools of like sandboxes. The claim is made on one of them.
	Pools []string
	// OnDemand asks for a new sandbox from the pool's current template, whatever the pool holds.
	OnDemand bool
	// Env and Volumes add to the template, if it allows. Every variable names its container.
	Env     []events.ContainerVariable
	Volumes []events.Volume
}

// Settings are the parts of a [Spec] that may change while the sandbox exists.
type Settings struct {
	// Labels are the session's own. The provider makes them safe for where it puts them.
	Labels map[string]string
	// ExpiresAt, unless zero, is when the cluster deletes the sandbox by itself.
	ExpiresAt time.Time
	// ShutdownPolicy is what then becomes of the claim: Delete, DeleteForeground or Retain.
	ShutdownPolicy string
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
	// PhaseDeleting means that it has expired or is being deleted, and some part is still there.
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
	// Generation rises with each suspend and resume, and may with an Update. Phase is true of that
	// generation: a Status with a lower one than Suspend or Resume returned is stale.
	Generation int64 `json:"generation,omitempty"`
	// PodUID identifies the pod. Each resume gives a new one.
	PodUID string `json:"podUid,omitempty"`
	// Node is the machine that a ready pod runs on, if the provider has several.
	Node string `json:"node,omitempty"`
	// Address is where a ready pod's runner may take direct connections, as an IP address and a port.
	Address string `json:"address,omitempty"`
	// Warm reports that the sandbox came out of a pool, or began as a spare.
	Warm bool `json:"warm,omitempty"`
	// Storage identifies the sandbox's own persistent volumes, all together. Another value under
	// the same UID means that one was lost. It is empty if there are none, or if it is not known.
	Storage string `json:"storage,omitempty"`
	// Volatile reports that the workspace is on no persistent volume, and so goes with the pod.
	Volatile bool `json:"volatile,omitempty"`
	// KeepsMore reports that the sandbox's own volumes may hold something that a snapshot of its workspace would not.
	KeepsMore bool `json:"keepsMore,omitempty"`
	// Hostname is the name of the sandbox's Service in the cluster's DNS, if it has one.
	Hostname string `json:"hostname,omitempty"`
	// Created is when Create first asked for the sandbox, or Assign, in UTC. Once only a pod is left, it is the pod's.
	Created time.Time `json:"created,omitzero"`
	// Message is the cluster's own explanation of a phase other than ready.
	Message string `json:"message,omitempty"`
	// Restarts counts how often the runner has been started again in this pod.
	Restarts int32 `json:"restarts,omitempty"`
	// Ended is the last ending that the cluster still knows of, which may be an earlier pod's.
	Ended Ending `json:"ended,omitzero"`
}

// An Ending says why a pod's runner stopped without being asked to, such as for an eviction or
// for lack of memory.
type Ending struct {
	PodUID  string `json:"podUid"`
	Message string `json:"message"`
	// OutOfMemory says that the kernel killed the runner's container for lack of memory.
	OutOfMemory bool `json:"outOfMemory,omitempty"`
}

// Endpoint says which runner to dial.
type Endpoint struct {
	Ref Ref
	// Name is Status.Name.
	Name string
	// Container is the container that holds the runner.
	Container string
	// Sidecar asks for the identity sidecar instead.
	Sidecar bool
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
	// Update replaces the settings that Create gave. It leaves a running pod running, and does
	// nothing if the sandbox is absent or being deleted.
	Update(ctx context.Context, ref Ref, settings Settings) error
	// Outdated reports whether a pooled sandbox was built from another template than its pool has now.
	Outdated(ctx context.Context, ref Ref) (bool, error)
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
	// List reads from the source which sandboxes in a namespace carry this installation's mark.
	List(ctx context.Context, namespace string) ([]Ref, error)
	// Watch calls report with the state of every sandbox of this installation, and again
	// after each change, until ctx ends. Reports may be late, merged or repeated.
	// report must not block.
	Watch(ctx context.Context, report func(Status)) error
	// Dial opens a byte stream to the runner. ctx bounds only the opening. A stream that ends
	// says nothing about the work behind it.
	Dial(ctx context.Context, endpoint Endpoint) (io.ReadWriteCloser, error)
}

// Upgrader is a [Provider] whose Resume gives a sandbox the current runner.
type Upgrader interface {
	// CanUpgrade reports whether a suspend and a resume would bring the sandbox another runner than
	// it has, and keep its workspace. After them it is false, until the current runner changes again.
	CanUpgrade(ctx context.Context, ref Ref) (bool, error)
}

// Evicter is a [Provider] whose cluster may take pods away.
type Evicter interface {
	// Eviction says why a pod was evicted, or is zero if that is not known. It may search all of a
	// namespace's events, so it is for a pod that has been lost, not for every read.
	Eviction(ctx context.Context, ref Ref, podUID string) Ending
}

var (
	// ErrRefused marks a failure that repeating the call will not cure: a denied permission,
	// a rejected object, a name that belongs to someone else.
	ErrRefused = errors.New("refused")
	// ErrDenied marks an ErrRefused that a cluster also gives in passing, as an API server does
	// that has yet to load its roles.
	ErrDenied = fmt.Errorf("%w", ErrRefused)
	// ErrNoSidecar marks a Dial of an identity sidecar that the sandbox does not have.
	ErrNoSidecar = errors.New("the sandbox has no identity sidecar")
	// ErrStale marks a call whose fence has been overtaken.
	ErrStale = errors.New("overtaken by a later attempt")
)
