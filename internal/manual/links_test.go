package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const checkout = "../../"

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(checkout + name)
	require.NoError(t, err)
	return string(text)
}

// files returns the checkout's own files whose names have this ending.
func files(t *testing.T, ending string) (names []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS(checkout), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "build", "dist", "node_modules", "testdata"}, entry.Name()):
			return fs.SkipDir
		case strings.HasSuffix(name, ending):
			names = append(names, name)
		}
		return nil
	}))
	require.NotEmpty(t, names)
	return names
}

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func prose(t *testing.T, page string) string { return codeBlock.ReplaceAllString(read(t, page), "") }

// assertLeads checks a path from the top of the checkout, which may end in an anchor as GitHub makes them.
func assertLeads(t *testing.T, from, target string) {
	t.Helper()
	name, anchor, hasAnchor := strings.Cut(target, "#")
	if _, err := os.Stat(checkout + name); !assert.NoError(t, err, "a link in %s", from) || !hasAnchor {
		return
	}
	var anchors []string
	for _, heading := range captures(`(?m)^#+ (.*)`, prose(t, name)) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	assert.Contains(t, anchors, anchor, "%s links to %s", from, target)
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range files(t, ".md") {
		for _, target := range captures(`\]\(([^):]+)\)`, prose(t, page)) {
			if strings.HasPrefix(target, "#") {
				target = path.Base(page) + target
			}
			assertLeads(t, page, path.Join(path.Dir(page), target))
		}
	}
}

func TestCodePointsToPagesThatExist(t *testing.T) {
	sources := slices.DeleteFunc(files(t, ".go"), func(name string) bool { return strings.HasSuffix(name, "_test.go") })
	for _, name := range slices.Concat(sources, files(t, ".yaml"), files(t, ".conf")) {
		for _, target := range captures(`\b(docs/[\w-]+\.md(?:#[\w-]+)?)`, read(t, name)) {
			assertLeads(t, name, target)
		}
	}
}

func TestTheContentsListEveryPage(t *testing.T) {
	listed := captures(`\]\(([\w-]+\.md)\)`, read(t, "docs/README.md"))
	for _, page := range files(t, ".md") {
		if path.Dir(page) == "docs" && page != "docs/README.md" {
			assert.Contains(t, listed, path.Base(page))
		}
	}
}

func TestCitedTestsTargetsAndPathsExist(t *testing.T) {
	tests := map[string]bool{}
	for _, name := range files(t, "_test.go") {
		for _, test := range captures(`(?m)^func (Test\w+)`, read(t, name)) {
			tests[test] = true
		}
	}
	targets := captures(`(?m)^([a-z0-9-]+):`, read(t, "Makefile"))
	for _, page := range files(t, ".md") {
		text := read(t, page)
		for _, test := range captures("`(Test[A-Z]\\w+)`", text) {
			assert.True(t, tests[test], "%s cites %s, which is no test", page, test)
		}
		for _, target := range captures("(?m)(?:^|`)make ([a-z0-9-]+)", text) {
			assert.Contains(t, targets, target, page)
		}
		for _, name := range captures("(?:`| )(?:\\./)?((?:cmd|deploy|examples|internal|pkg|services|test)/[\\w./-]*\\w)", text) {
			// Compose's profile file is made by its set-up script.
			if !strings.HasPrefix(name, "deploy/compose/lullwake/") {
				assertLeads(t, page, name)
			}
		}
	}
}
