// Package events is Lullwake's public contract as Go: the subjects, the events that a session
// takes and emits, and a strict CloudEvents codec for NATS messages.
//
// A producer makes an event with [New] and publishes the result of [Encode] to an [Address].
// A reader passes each message to [Decode], which judges the envelope, and an input on to
// [Parse], which judges the type and data. Both are safe on untrusted bytes.
package events
