//go:build interop

package packages

import (
	"debug/buildinfo"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/release"
)

// assertNoticesCover goes by what the linker recorded, which the notices are not made from.
func assertNoticesCover(t *testing.T, notices, executable string) {
	t.Helper()
	info, err := buildinfo.ReadFile(executable)
	require.NoError(t, err)
	works := []string{"Go " + info.GoVersion}
	for _, module := range info.Deps {
		works = append(works, module.Path+" "+module.Version)
	}
	for _, work := range works {
		if remark, known := release.Unlicensed[work]; known {
			assert.True(t, strings.Contains(notices, remark), work)
			continue
		}
		assert.True(t, hasLicence(notices, work), "%s has no licence for %s", executable, work)
	}
}

func hasLicence(notices, work string) bool {
	return regexp.MustCompile(`(?im)^` + regexp.QuoteMeta(work) + `: \S*(licen[cs]e|copying)\S*\n=+\n\n\s*\S`).MatchString(notices)
}

func TestEveryLinkedModuleHasItsNotice(t *testing.T) {
	t.Parallel()
	for _, program := range release.Programs {
		notices, err := release.Builder{Root: root}.Notices(t.Context(), program, release.Platform{OS: runtime.GOOS, Arch: runtime.GOARCH})
		require.NoError(t, err)
		assertNoticesCover(t, string(notices), harness.Binary(t, program))
	}
}
