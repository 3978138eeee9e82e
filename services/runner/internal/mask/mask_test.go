package mask

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSecretsAreHiddenHoweverTheStreamIsCut(t *testing.T) {
	var secrets Secrets
	secrets.Add([]string{"0123456789abcdef-one"})
	secrets.Add([]string{"0123456789abcdef-other", "short"})
	const (
		text = "00123456789abcdef-one0123456789abcdef-other, 0123456789abcdef-ot. 0123456789abcdeF-one short"
		want = "00123456789abcdef****0123456789abcdef******, 0123456789abcdef***. 0123456789abcdeF-one short"
	)
	for size := 1; size <= len(text); size++ {
		got, stream := []byte(text), secrets.NewStream()
		for chunk := range slices.Chunk(got, size) {
			stream.Hide(chunk)
		}
		require.Equal(t, want, string(got), "in chunks of %d", size)
	}
}
