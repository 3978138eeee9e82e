package ports

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReserveTakesThePreferredBlockOnlyIfAllOfItIsFree(t *testing.T) {
	baseOf := func(preferred int) int {
		block, err := Reserve(preferred)
		require.NoError(t, err)
		require.NoError(t, block.Close())
		return block.Base()
	}
	first, err := Reserve(0)
	require.NoError(t, err)
	assert.NotEqual(t, first.Base(), baseOf(first.Base()), "it is reserved")

	stranger, err := net.Listen("tcp", Address(first.Port(PerBlock-1)))
	require.NoError(t, err)
	require.NoError(t, first.Close())
	assert.NotEqual(t, first.Base(), baseOf(first.Base()), "one of its ports is in use")

	require.NoError(t, stranger.Close())
	assert.Equal(t, first.Base(), baseOf(first.Base()))
}
