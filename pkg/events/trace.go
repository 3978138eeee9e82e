package events

import (
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"
)

// flowOf returns the attributes that pass unchanged from an event to its answers. As W3C Trace
// Context asks, an invalid traceparent is dropped, and its tracestate with it.
func flowOf(e event.Event) Cause {
	var c Cause
	c.CorrelationID, _ = extension(e, attrCorrelationID)
	if parent, ok := extension(e, attrTraceParent); ok && validTraceParent(parent) {
		c.TraceParent = parent
		c.TraceState, _ = extension(e, attrTraceState)
	}
	return c
}

func validTraceParent(s string) bool {
	parts := strings.SplitN(s, "-", 5)
	if len(parts) < 4 {
		return false
	}
	for i, size := range []int{2, 32, 16, 2} {
		if len(parts[i]) != size || !madeOf(parts[i], lowerHex) {
			return false
		}
	}
	version, trace, span := parts[0], parts[1], parts[2]
	// Only a later version may add fields.
	return version != "ff" && (version != "00" || len(parts) == 4) && !madeOf(trace, "0") && !madeOf(span, "0")
}
