package record

import "strings"

const (
	// maxMessage bounds an explanation from the cluster or the runner on its way into a history.
	maxMessage = 2000
	// maxKeptMessage is for one that the record may have to hold many times over.
	maxKeptMessage = 500
)

// Clip shortens an explanation to what may be stored.
func Clip(message string) string { return ClipTo(message, maxMessage) }

// ClipTo shortens text to about a number of bytes.
func ClipTo(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}
