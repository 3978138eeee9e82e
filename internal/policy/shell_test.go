package policy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAVerdictDoesNotDependOnTheLengthOfALine(t *testing.T) {
	deny := Policy{Exec: Rule{Deny: []string{"rm"}}}
	for _, lines := range []int{1, 12_000, 80_000} {
		write := "cat > f <<'END'\n" + strings.Repeat("rm -r $HOME\n", lines) + "END\n"
		assert.NoError(t, checkLine(deny, write), lines)
		assert.ErrorContains(t, checkLine(deny, write+"rm f"), `denied by "rm"`, lines)
	}
}

func TestAShellMayNotReadCommandsFromOpenInput(t *testing.T) {
	p := Policy{Exec: Rule{Deny: []string{"rm"}}, Terminals: Rule{Off: true}}
	for _, line := range []string{
		"sh", "/bin/bash -i", "bash -s name", "bash -euo pipefail", "sh -", "env A=1 sh", "cat | sh", "sh -c 'exec bash'", "bash --rcfile rc",
		"sh /dev/stdin", "sh //dev/fd/0", "sh /proc/self/fd/0", "sh $nothing", ". /dev/stdin",
	} {
		assert.ErrorContains(t, p.CheckOpenInput([]string{"sh", "-c", line}), "tools.terminals", line)
		assert.NoError(t, Policy{Exec: p.Exec}.CheckOpenInput([]string{"sh", "-c", line}), line)
	}
	for _, line := range []string{"cat", "sh build.sh", "bash -eo pipefail build.sh", "sh -c cat", ". ./env; cat", "echo sh"} {
		assert.NoError(t, p.CheckOpenInput([]string{"sh", "-c", line}), line)
	}
}
