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
