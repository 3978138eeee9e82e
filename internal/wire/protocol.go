// Package wire is the protocol between a worker and the runner in a sandbox.
//
// [Attach] is the worker's end, and trusts nothing that it receives. [Serve] is the runner's.
// After one exchange that settles the version, the connection carries yamux. The worker opens
// a stream for the outbox and one more for each call.
package wire

import (
	"errors"
	"fmt"
)

// magic starts the first bytes in each direction. It, the frame layout, greeting and answer
// are the same in every version.
const magic = "lullwake"

// versions lists the versions that this build speaks, newest first. A sandbox wakes with the current
// runner, so a worker needs only that of the release before, for those that are awake.
var versions = []int{2, 1}

// The ways in which a runner turns a worker away.
var (
	// ErrFenced means that the runner has seen an equal or higher fence.
	ErrFenced = errors.New("a later attachment has taken over the runner")
	// ErrWrongPod means that the runner is not in the pod that Hello names.
	ErrWrongPod = errors.New("the runner is in another pod")
	// ErrWrongOwner means that the journal is bound to another owner.
	ErrWrongOwner = errors.New("the sandbox belongs to another session")
	// ErrVersion means that the two ends have no protocol version in common.
	ErrVersion = errors.New("no protocol version in common")
	// ErrQuiesced means that the runner has agreed to sleep, and did not take the work.
	ErrQuiesced = errors.New("the runner is quiesced")
)

// The other ways in which an attachment ends.
var (
	// ErrViolation means that the peer broke the protocol.
	ErrViolation = errors.New("protocol violation")
	// ErrSilent means that the peer stopped sending heartbeats.
	ErrSilent = errors.New("the peer has gone silent")
	// ErrClosed means that this end closed the attachment.
	ErrClosed = errors.New("the attachment is closed")
)

// Failure says that a piece of work cannot be done. The attachment is unharmed.
type Failure struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (f *Failure) Error() string { return f.Message }

// Failf returns a Failure whose message is cut to fit the protocol.
func Failf(reason, format string, args ...any) *Failure {
	return &Failure{Reason: reason, Message: clip(fmt.Sprintf(format, args...))}
}

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrViolation, fmt.Sprintf(format, args...))
}

// greeting is the worker's first frame.
type greeting struct {
	Versions []int `json:"versions"`
	Hello    Hello `json:"hello"`
}

// answer is the runner's first frame. It holds a Welcome and its Version, or a Problem.
type answer struct {
	Version int      `json:"version,omitempty"`
	Welcome *Welcome `json:"welcome,omitempty"`
	Problem *problem `json:"problem,omitempty"`
}

// The calls, each of which has a stream to itself.
const (
	opOutbox   = "records"
	opStart    = "start"
	opCancel   = "cancel"
	opQuiesce  = "quiesce"
	opFreeze   = "freeze"
	opUpload   = "upload"
	opDownload = "download"
)

// request is the first frame of a stream. On the outbox stream, later ones carry only Ack.
type request struct {
	Op string `json:"op,omitempty"`
	// Ack rides on every request, so that a call never overtakes an earlier acknowledgement.
	Ack  uint64 `json:"ack,omitempty"`
	Work *Work  `json:"work,omitempty"`
	Key  string `json:"key,omitempty"`
	Size int64  `json:"size,omitempty"`
	// Checksum may also be an XXH64, from version 2.
	Checksum string `json:"sha256,omitempty"`
	Retire   bool   `json:"retire,omitempty"`
}

// reply ends a call. A download has replies with More set before that one.
type reply struct {
	Problem  *problem `json:"problem,omitempty"`
	Quiesced bool     `json:"quiesced,omitempty"`
	More     bool     `json:"more,omitempty"`
	Data     []byte   `json:"-"`
}

// problem is an error on the wire.
type problem struct {
	Kind    string `json:"kind"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

const kindFailure = "failure"

var refusals = map[string]error{
	"fenced":      ErrFenced,
	"wrong_pod":   ErrWrongPod,
	"wrong_owner": ErrWrongOwner,
	"version":     ErrVersion,
	"quiesced":    ErrQuiesced,
}

func problemOf(err error) *problem {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		return &problem{Kind: kindFailure, Reason: f.Reason, Message: clip(f.Message)}
	}
	for kind, refusal := range refusals {
		if err == refusal { //nolint:errorlint // A bare refusal has nothing to add.
			return &problem{Kind: kind}
		}
		if errors.Is(err, refusal) {
			return &problem{Kind: kind, Message: clip(err.Error())}
		}
	}
	return &problem{Kind: "error", Message: clip(err.Error())}
}

func (p *problem) err() error {
	switch {
	case p == nil:
		return nil
	case len(p.Message) > MaxMessage:
		return violation("an error message of %d bytes", len(p.Message))
	case p.Kind == kindFailure && !isCode(p.Reason):
		return violation("the reason %.40q", p.Reason)
	case p.Kind == kindFailure:
		return &Failure{Reason: p.Reason, Message: p.Message}
	case refusals[p.Kind] == nil:
		return fmt.Errorf("the runner reports %q", p.Message)
	case p.Message == "":
		return refusals[p.Kind]
	default:
		return fmt.Errorf("%w: the runner reports %q", refusals[p.Kind], p.Message)
	}
}
