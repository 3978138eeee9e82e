//go:build interop

package sdks

import (
	"encoding/xml"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheSDKs(t *testing.T) {
	t.Parallel()
	d := startDev(t)
	t.Run("python", d.testPython)
	t.Run("typescript", d.testTypeScript)
}

func (d dev) runScenarios(t *testing.T, report string, suite *exec.Cmd) {
	suite.Env = slices.Concat(suite.Env, d.fragileGateway(t), []string{"LULLWAKE_TEST_REPORT=" + report})
	run(t, suite)
	assert.Empty(t, shortfalls(t, read(t, inCheckout(t, "sdk/scenarios.txt")), read(t, report)))
}

// runDocs runs each page's blocks of a language as one program. Each page starts with the same three lines.
func (d dev) runDocs(t *testing.T, dir, language, file, interpreter string, pages ...string) {
	for _, page := range pages {
		var program strings.Builder
		for _, block := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(read(t, inCheckout(t, page)), -1) {
			program.WriteString(block[1])
		}
		write(t, filepath.Join(dir, file), program.String())
		assert.Regexp(t, `^hi\n`, run(t, d.command(t, dir, interpreter, file)), page)
	}
}

func TestAnSDKThatLacksAScenarioIsFound(t *testing.T) {
	t.Parallel()
	list := "# note: a comment\n\npasses: x\nnested: x\nfails: x\nskipped: x\nmissing: x\n"
	report := `<testsuites><testcase name="test_passes"/><testsuite><testcase name="nested"/></testsuite>
		<testcase name="fails"><failure/></testcase><testcase name="skipped"><skipped/></testcase><testcase name="extra"/></testsuites>`
	assert.Equal(t, []string{"fails has not passed", "skipped has not passed", "missing has no test", "extra is not in the list"},
		shortfalls(t, list, report))
}

// A junitGroup is a JUnit report, or a suite in one.
type junitGroup struct {
	Groups []junitGroup `xml:"testsuite"`
	Cases  []struct {
		Name    string    `xml:"name,attr"`
		Failure *struct{} `xml:"failure"`
		Error   *struct{} `xml:"error"`
		Skipped *struct{} `xml:"skipped"`
	} `xml:"testcase"`
}

func (g junitGroup) note(passed map[string]bool) {
	for _, group := range g.Groups {
		group.note(passed)
	}
	for _, c := range g.Cases {
		passed[strings.TrimPrefix(c.Name, "test_")] = c.Failure == nil && c.Error == nil && c.Skipped == nil
	}
}

// shortfalls says how a report differs from a pass of each scenario in the list.
func shortfalls(t *testing.T, list, report string) (found []string) {
	var all junitGroup
	require.NoError(t, xml.Unmarshal([]byte(report), &all))
	passed := map[string]bool{}
	all.note(passed)
	for _, scenario := range regexp.MustCompile(`(?m)^(\w+): `).FindAllStringSubmatch(list, -1) {
		name := scenario[1]
		if ok, ran := passed[name]; !ran {
			found = append(found, name+" has no test")
		} else if !ok {
			found = append(found, name+" has not passed")
		}
		delete(passed, name)
	}
	for _, name := range slices.Sorted(maps.Keys(passed)) {
		found = append(found, name+" is not in the list")
	}
	return found
}
