package identity

import (
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// Where a pod has its sidecar, and the sidecar its files.
const (
	SidecarContainer = "identity"
	SidecarSocket    = "/run/lullwake/identity.sock"
	TokenFile        = "/var/run/secrets/lullwake/token"
)

// The sidecar posts JSON to these paths. The answer is a [Lease] with 200, or else a [Refusal].
const (
	AttestPath = "/v1/attest"
	RenewPath  = "/v1/renew"
	// MaxMessage bounds a request, an answer and a [Delivery].
	MaxMessage = 256 << 10
)

// Attestation asks for a pending identity to be made live.
type Attestation struct {
	events.Address
	Identity  string `json:"epoch"`
	Bootstrap string `json:"bootstrap"`
	// Token is the pod's projected ServiceAccount token.
	Token string `json:"token"`
}

// Renewal asks for a live identity's lease to start again.
type Renewal struct {
	events.Address
	Identity   string `json:"epoch"`
	Capability string `json:"capability"`
}

// Lease is a length of time rather than a date, so the node's clock need not agree with the broker's.
type Lease struct {
	Milliseconds int64 `json:"leaseMs"`
	// Capability is given at attestation alone. It stays the same, so a lost answer loses nothing.
	Capability string `json:"capability,omitempty"`
}

// Duration is how long the lease lasts.
func (l Lease) Duration() time.Duration { return time.Duration(l.Milliseconds) * time.Millisecond }

// Refusal is why the broker said no.
type Refusal struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (r *Refusal) Error() string { return r.Code + ": " + r.Message }

// Passing reports whether the broker only could not judge the request just now.
func (r *Refusal) Passing() bool { return r.Code == CodeTooManyAttempts || r.Code == CodeUnavailable }

// The codes of a [Refusal].
const (
	CodeBadRequest      = "bad_request"
	CodeTooManyAttempts = "too_many_attempts" // a replica takes 5 requests a second from one address, 50 in a burst
	CodeUnavailable     = "unavailable"

	// The identity was revoked or replaced, or the bootstrap value is spent, over a minute old or
	// another's. The first request with the right value spends it, even if a later check fails.
	CodeUnknownIdentity  = "unknown_epoch"
	CodeBootstrapUsed    = "bootstrap_used"
	CodeBootstrapExpired = "bootstrap_expired"
	CodeWrongBootstrap   = "wrong_bootstrap"

	// The pod is not the one expected. For a wrong address, look for NAT on the way to the broker.
	CodePodGone             = "pod_gone"
	CodeWrongAddress        = "wrong_address"
	CodeWrongServiceAccount = "wrong_service_account"
	CodeWrongOwner          = "wrong_owner"
	CodeHostNetwork         = "host_network"

	// The token is not for the audience lullwake-broker, or is another pod's; or a pod that still
	// has the address holds an identity there.
	CodeBadToken     = "bad_token"
	CodeWrongToken   = "wrong_token"
	CodeAddressTaken = "address_taken"

	// A renewal has another token, or comes too late.
	CodeWrongCapability = "wrong_capability"
	CodeLeaseLapsed     = "lease_lapsed"
)
