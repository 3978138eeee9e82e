package process

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParentsAreSignalledFirst(t *testing.T) {
	child := func(pid, parent int) info { return info{id: identity{pid: pid}, parent: parent} }
	shell, subshell, sleep := child(32767, 50), child(301, 32767), child(300, 301)
	require.Equal(t, []info{shell, subshell, sleep}, parentsFirst([]info{sleep, subshell, shell}))
	require.Len(t, parentsFirst([]info{child(7, 8), child(8, 7)}), 2, "a cycle")
}
