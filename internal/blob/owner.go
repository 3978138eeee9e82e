package blob

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// ownerMark starts the ID of each object that is put for a session. So a purge finds even the
// chunks of one that was never finished, or that no event has named.
func ownerMark(session string) string { return fmt.Sprintf("%.10x-", sha256.Sum256([]byte(session))) }

// For marks the object as a session's. It must come before any use of the writer.
func (w *Writer) For(session string) *Writer {
	w.ID = ownerMark(session) + w.ID
	return w
}

// IsFor reports whether the object with an ID was put for a session.
func IsFor(id, session string) bool { return strings.HasPrefix(id, ownerMark(session)) }

// Subjects returns what starts the subjects of the objects' entries, and of their chunks, which end with their ID.
func (b Bucket) Subjects() (entries, chunks string) { return b.entrySubject(""), b.chunkSubject("") }
