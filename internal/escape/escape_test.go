package escape

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestEveryByteIsToldApartInEveryPlace(t *testing.T) {
	const length = 19
	for _, filler := range []byte{' ', '#', ']', 0x80, 0xff} {
		for c := range 256 {
			for place := range length {
				text, want := bytes.Repeat([]byte{filler}, length), length
				if text[place] = byte(c); c < ' ' || c == '"' || c == '\\' {
					want = place
				}
				if got := index(text); got != want {
					t.Fatalf("found %d in %q, not %d", got, text, want)
				}
			}
		}
	}
}

func TestControlsAreCounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := rapid.SliceOf(rapid.OneOf(rapid.Byte(), rapid.SampledFrom([]byte{0, 0x1f, ' ', 0x80, 0x9f, 0xa0}))).Draw(t, "b")
		require.Equal(t, len(slices.DeleteFunc(slices.Clone(b), func(c byte) bool { return c >= ' ' })), Controls(b))
	})
}

func TestTextIsQuotedAsTheLibraryWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		want, err := jsontext.AppendQuote([]byte("before"), text)
		require.NoError(t, err)
		require.Equal(t, string(want), string(AppendQuote([]byte("before"), text)))
	})
}

func TestAnythingIsUnquotedAsTheLibraryWould(t *testing.T) {
	pieces := rapid.SampledFrom([]string{`"`, `\`, `\n`, `\"`, `\\`, `\/`, `\u001b`, "n", "plain text", "é", "\n", "\xff"})
	rapid.Check(t, func(t *rapid.T) {
		quoted := []byte(`"` + strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "") + rapid.SampledFrom([]string{`"`, ""}).Draw(t, "end"))
		want, wantErr := jsontext.AppendUnquote([]byte("before"), quoted)
		got, err := AppendUnquote([]byte("before"), quoted)
		require.Equal(t, wantErr, err)
		require.Equal(t, string(want), string(got))
	})
}
