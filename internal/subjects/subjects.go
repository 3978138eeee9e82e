// Package subjects holds the prefixes on which senders and the streams must agree.
package subjects

// Each is followed by <tenant>.<session>.
const (
	InPrefix      = "lullwake.in."
	ControlPrefix = "lullwake.ctl."
	OutPrefix     = "lullwake.out."
	DeadPrefix    = "lullwake.dead."
)
