package events

import "time"

// The limits of an envelope. [Decode] refuses a message past any of them.
const (
	// MaxDepth is how deep arrays and objects may nest in an event's data.
	MaxDepth = 64
	// MaxAttributes is how many attributes an event may have. The four that carry a [Cause] are
	// not counted, so that there is always room to add them to a copy.
	MaxAttributes = 64
	// MaxAttributeSize is the most bytes in an attribute's name or value. Every answer repeats
	// several of them.
	MaxAttributeSize = 1024
)

// The limits of a request. [Parse] refuses an event past any of them.
const (
	// MaxEnv is how many variables an env may hold.
	MaxEnv = 256
	// MaxEnvSize is the most bytes in an env, names and values together.
	MaxEnvSize = 64 << 10
	// MaxLabels is how many labels may be given.
	MaxLabels = 64

	maxNameSize       = 128
	maxLabelValueSize = 256
	maxVolumes        = 8
	maxPathSize       = 4096
	// maxDuration leaves room to add to a duration without overflow.
	maxDuration = 36500 * day
)

const day = 24 * time.Hour
