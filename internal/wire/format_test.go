package wire

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/testkit/fixture"
)

func TestStoredFormats(t *testing.T) {
	fixture.JSON[greeting](t, versions[0], "greeting")
	fixture.JSON[answer](t, versions[0], "answer")
	fixture.JSON[request](t, versions[0], "request")
	fixture.JSON[reply](t, versions[0], "reply")
	fixture.JSON[OutboxItem](t, versions[0], "record")
}

// Bulk fields have no names on the wire, so their order is part of the format.
func TestBulkFieldsKeepTheirPlaces(t *testing.T) {
	messages := []any{
		&request{Op: opStart, Work: &Work{Exec: &Exec{Stdin: []byte("stdin")}}},
		&request{Op: opStart, Work: &Work{File: &File{Content: []byte("content")}}},
		&request{Op: opStart, Work: &Work{Turn: &Turn{Event: []byte("event")}}},
		&reply{More: true, Data: []byte("data")},
		&OutboxItem{Output: &Output{Data: []byte("output")}},
		&OutboxItem{Event: []byte("event")},
		&OutboxItem{Outcome: &Outcome{Command: &CommandOutcome{StdoutTail: []byte("out"), StderrTail: []byte("err")}, Reply: []byte("reply")}},
		&OutboxItem{Outcome: &Outcome{File: &FileOutcome{Content: []byte("content")}}},
	}
	if fixture.Updating() {
		fixture.Create(t, versions[0], "frames.bin", frames(messages...))
	}
	for _, version := range versions {
		stored := bytes.NewReader(fixture.Read(t, version, "frames.bin"))
		for _, want := range messages {
			got := reflect.New(reflect.TypeOf(want).Elem()).Interface()
			require.NoError(t, readFrame(stored, maxItemFrame, got))
			require.Equal(t, want, got)
		}
	}
}
