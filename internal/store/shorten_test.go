package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestAShortenedResultCountsWhatCodeHadDisplayed(t *testing.T) {
	short := withoutBody(events.Result{Execution: events.Execution{
		Results: []events.Display{{"image/png": []byte(`"AAAA"`)}, {}}, MainResult: new(1), ResultsOmitted: 1, NewContext: true,
		Error: &events.CodeError{Name: "ValueError", Value: "long", Traceback: "longer"},
	}})
	want := events.Execution{Results: []events.Display{}, ResultsOmitted: 3, NewContext: true, Error: &events.CodeError{Name: "ValueError"}}
	require.Equal(t, want, short.Execution)
}
