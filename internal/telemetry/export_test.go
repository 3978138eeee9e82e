package telemetry

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTracesAreExportedOnlyWhenAskedFor(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318"
	for settings, exports := range map[string]bool{
		"":                                      false,
		"OTEL_EXPORTER_OTLP_PROTOCOL=grpc":      false,
		endpoint + " OTEL_SDK_DISABLED=TRUE":    false,
		endpoint + " OTEL_TRACES_EXPORTER=none": false,
		endpoint + " OTEL_SDK_DISABLED=false":   true,
		"OTEL_TRACES_EXPORTER=otlp":             true,
	} {
		t.Run(settings, func(t *testing.T) {
			const unset = "OTEL_SDK_DISABLED OTEL_TRACES_EXPORTER OTEL_EXPORTER_OTLP_ENDPOINT OTEL_EXPORTER_OTLP_TRACES_ENDPOINT "
			for setting := range strings.FieldsSeq(unset + settings) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			// Making an exporter contacts nothing.
			exporter, err := newExporter(t.Context())
			require.NoError(t, err)
			assert.Equal(t, exports, exporter != nil)
		})
	}
}
