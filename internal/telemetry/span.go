package telemetry

import (
	"context"
	"crypto/rand"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/lullwake/lullwake/pkg/events"
)

// Tracer makes Lullwake's spans. They go nowhere unless [ExportTraces] has found an endpoint.
func Tracer() trace.Tracer { return otel.Tracer("github.com/lullwake/lullwake") }

// Within returns a context whose span is the one that traceParent names, and has none if that is
// empty or not valid.
func Within(ctx context.Context, traceParent, traceState string) context.Context {
	ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": traceParent, "tracestate": traceState})
}

// About returns the attributes that name a session.
func About(address events.Address) []attribute.KeyValue {
	return []attribute.KeyValue{attribute.String("lullwake.tenant", address.Tenant), attribute.String("lullwake.session", address.Session)}
}

// Span is something that has just ended. A wake or a command can outlive the process that saw it
// begin, so no span is held open: whoever sees the end reports the whole from what is stored.
type Span struct {
	Name    string
	Kind    trace.SpanKind
	Address events.Address
	Began   time.Time
	// TraceParent and TraceState are the producer's. With none, the span begins a trace.
	TraceParent, TraceState string
	// Reserved, if set, is what [Reserve] returned for the span.
	Reserved   string
	Attributes []attribute.KeyValue
	// Failure, if set, marks the span as an error.
	Failure string
}

// Reserve returns the traceparent of a span that is to be reported later, so that others can
// descend from it meanwhile. It is empty if this process exports no traces.
func Reserve(traceParent, traceState string) string {
	parent := Within(context.Background(), traceParent, traceState)
	// Starting asks the sampler. A span that is never ended is never sent.
	ctx, span := Tracer().Start(parent, "reserved")
	if span.SpanContext().SpanID() == trace.SpanContextFromContext(parent).SpanID() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

// Report sends the span. The span of ctx, if any, is linked and not its parent.
func (s Span) Report(ctx context.Context) {
	link := trace.LinkFromContext(ctx)
	if s.Reserved != "" {
		ctx = context.WithValue(ctx, reservedKey{}, trace.SpanContextFromContext(Within(ctx, s.Reserved, "")))
	}
	// Began may be by another machine's clock.
	now := time.Now()
	began := now.Add(-max(0, now.Sub(s.Began)))
	_, span := Tracer().Start(Within(ctx, s.TraceParent, s.TraceState), s.Name, trace.WithSpanKind(s.Kind), trace.WithTimestamp(began),
		trace.WithLinks(link), trace.WithAttributes(About(s.Address)...), trace.WithAttributes(s.Attributes...))
	if s.Failure != "" {
		span.SetStatus(codes.Error, s.Failure)
	}
	span.End(trace.WithTimestamp(now))
}

type reservedKey struct{}

// ids gives a span the ids that were reserved for it, or else random ones.
type ids struct{}

func (ids) NewIDs(ctx context.Context) (traceID trace.TraceID, spanID trace.SpanID) {
	if reserved, _ := ctx.Value(reservedKey{}).(trace.SpanContext); reserved.IsValid() {
		return reserved.TraceID(), reserved.SpanID()
	}
	rand.Read(traceID[:])
	rand.Read(spanID[:])
	return traceID, spanID
}

func (g ids) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, spanID := g.NewIDs(ctx)
	return spanID
}
