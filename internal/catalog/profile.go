package catalog

import (
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
)

// Profile says where a session's sandbox comes from and what limits it has.
// A timer of zero is off.
type Profile struct {
	Name string
	// Namespace is that of the tenant for which the profile was resolved.
	Namespace string
	Pools     []string
	Container string
	// Ephemeral says that the workspace goes with the pod.
	Ephemeral      bool
	ShutdownPolicy string
	// SleepsAsSnapshot says that a suspended session keeps a snapshot in the place of its sandbox.
	SleepsAsSnapshot bool
	// Spares is how many sandboxes are claimed and checked ahead of need, for each tenant.
	Spares int

	IdleTimeout time.Duration
	// DozeFor is how long an idle session dozes before it suspends. It is zero if Ephemeral is set.
	DozeFor        time.Duration
	MaxLifetime    time.Duration
	MaxAsleep      time.Duration
	StartTimeout   time.Duration
	CommandTimeout time.Duration
	TurnTimeout    time.Duration
	// GracePeriod is how long processes have, after SIGTERM, to end by themselves.
	GracePeriod time.Duration
	Limits      Limits

	// Reopen lets any new event open a closed session afresh.
	Reopen bool
	// Concurrent lets up to MaxConcurrent events run without waiting for each other.
	Concurrent    bool
	MaxConcurrent int

	MaxEventSize int64
	MaxOutput    int64
	MaxFileSize  int64

	Harness *wire.Harness
	Servers []wire.Server
	Tools   policy.Policy
	// Turns says of foreign types, or of prefixes that end in *, whether they start a turn.
	Turns map[string]bool
	// EventRate is how many events a second the sandbox may emit.
	EventRate int

	// Identity has the proxy know a sandbox by its attested pod, rather than by a key.
	Identity bool
	// Egress is nil if the sandbox is not pointed at the proxy.
	Egress *Egress
	// Offline is the operator's word that the pool's pods can reach no network.
	Offline bool
	// PublicPorts lets anyone who has their address reach the ports of sandboxes made through E2B's API.
	PublicPorts bool
}

// Limits are the most that a session may ask for. Zero is no limit.
type Limits struct {
	IdleTimeout    time.Duration
	MaxLifetime    time.Duration
	MaxAsleep      time.Duration
	CommandTimeout time.Duration
	// VolumeSize is that of a session's volumes together.
	VolumeSize int64
	// DozeFor differs from the other timers in that a session may always ask for zero.
	DozeFor time.Duration
	// MilliCPU, in thousandths of a core, and Memory bound a session's resources.
	MilliCPU int64
	Memory   int64
}

// Exceeds reports whether a timer is over a limit. One that is off is over any.
func Exceeds(timer, limit time.Duration) bool { return limit > 0 && (timer == 0 || timer > limit) }

// EphemeralLifetime is the MaxLifetime of an ephemeral profile that names none. Any other has no
// cap, since it would delete files that were meant to last.
const EphemeralLifetime = 48 * time.Hour

// DefaultProfile returns the value of every setting that a profile leaves out.
func DefaultProfile() Profile {
	return Profile{
		Name:           DefaultName,
		Pools:          []string{"lullwake-default"},
		Container:      "sandbox",
		ShutdownPolicy: "Delete",
		IdleTimeout:    5 * time.Minute,
		StartTimeout:   3 * time.Minute,
		CommandTimeout: time.Hour,
		TurnTimeout:    time.Hour,
		GracePeriod:    5 * time.Second,
		MaxConcurrent:  16,
		MaxEventSize:   512 << 10,
		MaxOutput:      64 << 20,
		MaxFileSize:    1 << 30,
		EventRate:      50,
	}
}

// IsTurn reports whether an event of a foreign type starts a turn, rather than being activity.
func (p Profile) IsTurn(eventType string) bool {
	turn, _ := p.Meaning(eventType)
	return turn
}

// Meaning is IsTurn, and whether the profile's types decide it. The type's own entry wins, and
// then the longest prefix.
func (p Profile) Meaning(eventType string) (turn, mapped bool) {
	if turn, named := p.Turns[eventType]; named {
		return turn, true
	}
	turn, longest := p.Harness != nil, -1
	for pattern, isTurn := range p.Turns {
		if prefix, ok := strings.CutSuffix(pattern, "*"); ok && len(prefix) > longest && strings.HasPrefix(eventType, prefix) {
			turn, longest = isTurn, len(prefix)
		}
	}
	return turn, longest >= 0
}
