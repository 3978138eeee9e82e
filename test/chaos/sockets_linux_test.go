package chaos

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAStreamCanBeStalledTwiceAtOnce(t *testing.T) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	require.NoError(t, err)
	stream := sockets{fd}
	defer stream.close()
	endFirst, err := stream.deafen()
	require.NoError(t, err)
	endSecond, err := stream.deafen()
	require.NoError(t, err)
	require.NoError(t, endFirst())
	require.NoError(t, endSecond())
}
