// Package contract holds api/ and docs/events.md against the code and against real traffic.
package contract
