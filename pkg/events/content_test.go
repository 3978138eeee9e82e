package events

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBytesTakeAboutTheirOwnSize(t *testing.T) {
	for _, unit := range []string{"\x00", "\x00\x00a", "\xff", "<", "plain text\n"} {
		b := bytes.Repeat([]byte(unit), 32<<10)
		output, content := NewOutput(Stdout, 0, b), NewContent(b)
		require.Equal(t, b, output.Bytes())
		require.Equal(t, b, content.Bytes())
		for _, data := range []any{output, content} {
			encoded, err := Marshal(data)
			require.NoError(t, err)
			assert.Less(t, len(encoded), len(b)*7/5, "%q", unit)
		}
	}
}

func TestWhatATerminalShowsStaysText(t *testing.T) {
	for _, b := range [][]byte{[]byte("\x1b[K"), []byte("\x00"), bytes.Repeat([]byte("\x1b[32mok\x1b[0m\r\n"), 4000), bytes.Repeat([]byte("\n"), 4000)} {
		require.Equal(t, string(b), NewOutput(Stdout, 0, b).Text)
	}
}

func TestNoOutputTakesMoreThanTwiceItsSize(t *testing.T) {
	for _, unit := range []string{`"`, "\n", "\x00abcd", "\x00\"\"\"\"", "\x00\\\r\t\n"} {
		b := bytes.Repeat([]byte(unit), 32<<10)
		encoded, err := Marshal(NewOutput(Stdout, 0, b))
		require.NoError(t, err)
		assert.Less(t, len(encoded), 2*len(b)+1024, "%q", unit)
	}
}
