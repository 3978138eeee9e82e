package events

import (
	"regexp"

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

var traceParentForm = regexp.MustCompile(`^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-|$)`)

func validTraceParent(s string) bool {
	parts := traceParentForm.FindStringSubmatch(s)
	if parts == nil {
		return false
	}
	version, trace, span, more := parts[1], parts[2], parts[3], parts[4]
	// Only a later version may add fields.
	return version != "ff" && (version != "00" || more == "") && !madeOf(trace, "0") && !madeOf(span, "0")
}
