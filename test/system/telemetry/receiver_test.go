package telemetry

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// receiver serves OTLP's trace service, from its official definition, over gRPC and HTTP.
type receiver struct {
	collectorpb.UnimplementedTraceServiceServer

	mu    sync.Mutex
	spans []span
}

// span has its resource's attributes among its own.
type span struct {
	*tracepb.Span
	attributes map[string]string
}

func (r *receiver) Export(ctx context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	if !slices.Contains(metadata.ValueFromIncomingContext(ctx, "api-key"), receiverKey) {
		return nil, errors.New("no key")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				r.spans = append(r.spans, span{s, flatten(slices.Concat(resource.Resource.Attributes, s.Attributes))})
			}
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.URL.Path != "/v1/traces" {
		http.NotFound(w, request)
		return
	}
	var export collectorpb.ExportTraceServiceRequest
	body, err := io.ReadAll(request.Body)
	if err = errors.Join(err, proto.Unmarshal(body, &export)); err == nil {
		_, err = r.Export(metadata.NewIncomingContext(request.Context(), metadata.Pairs("api-key", request.Header.Get("Api-Key"))), &export)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func flatten(attributes []*commonpb.KeyValue) map[string]string {
	flat := map[string]string{}
	for _, a := range attributes {
		if number, ok := a.Value.Value.(*commonpb.AnyValue_IntValue); ok {
			flat[a.Key] = fmt.Sprint(number.IntValue)
		} else {
			flat[a.Key] = a.Value.GetStringValue()
		}
	}
	return flat
}

func (r *receiver) matching(match func(span) bool) []span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.spans), func(s span) bool { return !match(s) })
}

// await returns the first span that matches.
func (r *receiver) await(t *testing.T, what string, match func(span) bool) span {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { require.NotEmpty(c, r.matching(match), "no span for %s", what) })
	return r.matching(match)[0]
}

// child returns the span with a name whose parent is the producer's.
func (r *receiver) child(t *testing.T, p producer, name string) span {
	t.Helper()
	return r.await(t, name, func(s span) bool { return s.Name == name && p.is(s.TraceId, s.ParentSpanId) })
}

func (s span) traceParent() string { return fmt.Sprintf("00-%x-%x-01", s.TraceId, s.SpanId) }

// producer is the span of a program that sends an event.
type producer struct{ trace, span, flags string }

func newProducer() producer {
	ids := make([]byte, 24)
	rand.Read(ids)
	return producer{hex.EncodeToString(ids[:16]), hex.EncodeToString(ids[16:]), "01"}
}

func (p producer) extensions() map[string]string {
	return map[string]string{"traceparent": "00-" + p.trace + "-" + p.span + "-" + p.flags, "tracestate": "vendor=1"}
}

func (p producer) is(traceID, spanID []byte) bool {
	return hex.EncodeToString(traceID) == p.trace && hex.EncodeToString(spanID) == p.span
}

func (p producer) owns(s span) bool { return hex.EncodeToString(s.TraceId) == p.trace }
