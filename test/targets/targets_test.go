// Package targets holds that make check-all runs every test.
package targets

import (
	"go/build"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../.."

func TestCheckAllRunsEveryTest(t *testing.T) {
	assert.Empty(t, unreached(t, os.DirFS(root), runsOfCheckAll(t)))
}

func TestATestThatNothingRunsIsFound(t *testing.T) {
	file := func(constraint, name string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte(constraint + "\n\npackage p\n\nfunc " + name + "(t *testing.T) {}\n")}
	}
	tree := fstest.MapFS{
		"pkg/a_test.go":         file("", "TestUnit"),
		"test/a/a_test.go":      file("//go:build cluster", "TestPicked"),
		"test/a/b_test.go":      file("//go:build cluster", "TestNotPicked"),
		"test/a/c_test.go":      file("//go:build nightly", "TestPickedUnderAnotherTag"),
		"test/a/deep/a_test.go": file("", "TestPickedInAnotherPackage"),
	}
	runs := []run{parse("-p 4 ./..."), parse("-v -tags cluster -run '^TestPicked' ./test/a")}
	assert.Equal(t, []string{
		"test/a/b_test.go: TestNotPicked", "test/a/c_test.go: TestPickedUnderAnotherTag", "test/a/deep/a_test.go: TestPickedInAnotherPackage",
	}, unreached(t, tree, runs))
}

// A run is one go test command.
type run struct {
	tags, packages []string
	pattern        string
}

func runsOfCheckAll(t *testing.T) (runs []run) {
	dryRun := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "make", append([]string{"--dry-run", "--no-print-directory", "MAKE=:", "GO_TEST=go-test"}, args...)...)
		// A make that runs this test hands down its own settings.
		cmd.Dir, cmd.Env, cmd.Stderr = root, append(os.Environ(), "MAKEFLAGS=", "RUN="), t.Output()
		output, err := cmd.Output()
		require.NoError(t, err)
		return string(output)
	}
	targets, ok := strings.CutPrefix(dryRun("check-all"), ".ci/timed ")
	require.True(t, ok, targets)
	for line := range strings.Lines(dryRun(strings.Fields(targets)...)) {
		if _, args, found := strings.Cut(line, "go-test "); found {
			runs = append(runs, parse(args))
		}
	}
	return runs
}

func parse(args string) (r run) {
	words := strings.Fields(strings.ReplaceAll(args, "github.com/lullwake/lullwake/", "./"))
	for i, word := range words {
		switch {
		case word == "-tags":
			r.tags = strings.Split(words[i+1], ",")
		case word == "-run":
			r.pattern = strings.Trim(words[i+1], "'")
		case strings.HasPrefix(word, "./"):
			r.packages = append(r.packages, word)
		}
	}
	return r
}

func (r run) covers(dir string) bool {
	return slices.ContainsFunc(r.packages, func(pattern string) bool {
		if pattern == "./..." {
			return !strings.HasPrefix(dir, "test/") // That is a module of its own.
		}
		parent, isTree := strings.CutSuffix(pattern, "...")
		return "./"+dir == pattern || isTree && strings.HasPrefix("./"+dir+"/", parent)
	})
}

func (r run) compiles(t *testing.T, tree fs.FS, file string) bool {
	context := build.Default
	context.GOOS, context.BuildTags = "linux", r.tags
	context.OpenFile = func(name string) (io.ReadCloser, error) { return tree.Open(name) }
	matches, err := context.MatchFile(path.Split(file))
	require.NoError(t, err)
	return matches
}

var testFunction = regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w*)\(\w+ \*testing\.[TF]\)`)

func unreached(t *testing.T, tree fs.FS, runs []run) (missed []string) {
	require.NoError(t, fs.WalkDir(tree, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case file == "build", entry.Name() == ".git" && entry.IsDir(), entry.Name() == "node_modules" && entry.IsDir():
			return fs.SkipDir
		case !strings.HasSuffix(file, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(tree, file)
		for _, match := range testFunction.FindAllSubmatch(source, -1) {
			if !slices.ContainsFunc(runs, func(r run) bool {
				return r.covers(path.Dir(file)) && r.compiles(t, tree, file) && regexp.MustCompile(r.pattern).Match(match[1])
			}) {
				missed = append(missed, file+": "+string(match[1]))
			}
		}
		return err
	}))
	return missed
}
