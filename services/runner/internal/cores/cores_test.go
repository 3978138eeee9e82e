package cores

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACommandTakesNoCoreFromATransfer(t *testing.T) {
	runtime.SetDefaultGOMAXPROCS()
	all := runtime.GOMAXPROCS(0)
	defer runtime.SetDefaultGOMAXPROCS()

	UseOne()
	require.Equal(t, 1, runtime.GOMAXPROCS(0))
	for _, done := range []func(){UseAll(), UseAll()} {
		UseOne()
		require.Equal(t, all, runtime.GOMAXPROCS(0))
		done()
	}
	UseOne()
	require.Equal(t, 1, runtime.GOMAXPROCS(0))
}
