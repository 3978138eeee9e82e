//go:build cluster

package cli_test

import (
	"testing"

	"github.com/lullwake/lullwake/test/harness"
)

// These depend on the sandbox's image and user.
func TestTheCLIWithAPod(t *testing.T) {
	harness.AlsoOnPods(t, TestCopyAFolderThereAndBack, TestEveryFileOperation, TestShellIsARealTerminal, TestMCPBashIsBashOrSaysThatItWasNot)
}
