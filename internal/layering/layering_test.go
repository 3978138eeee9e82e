package layering

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/lullwake/lullwake/"
	root   = "../.."
)

// imports maps each package that the module builds to those that it imports.
type imports map[string][]string

func TestImports(t *testing.T) {
	graph := imports{}
	for line := range strings.Lines(goTool(t, "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		names := strings.Fields(strings.ReplaceAll(line, module, "./"))
		graph[names[0]] = names[1:]
	}

	const temporal, kubernetes, nats = "go.temporal.io", "k8s.io", "github.com/nats-io"
	banned := map[string][]string{
		"./pkg/events":                 {temporal, kubernetes, "./services"},
		"./pkg/sandbox":                {temporal, "./services"},
		"./pkg/client":                 {temporal, kubernetes, "./services"},
		"./internal/session":           {temporal, kubernetes, nats, "./services"},
		"./internal/session/signals":   {"./internal/session/record", "./internal/session/lifecycle", "./internal/catalog"},
		"./internal/session/lifecycle": {"./internal/session/record", "./internal/catalog"},
		"./internal/session/record":    {"./internal/session/lifecycle", "./internal/catalog"},
		"./internal/session/inbox":     {"./internal/session/lifecycle"},
		"./internal/store":             {"./internal/session/inbox"},
		"./cmd/lullwake-ingest":        {kubernetes},
		"./services/broker":            {temporal},
		"./cmd/lullwake-runner":        {temporal, kubernetes, nats, "go.opentelemetry.io/otel/sdk", "github.com/prometheus"},
	}
	// No service imports another, and no package of the worker does: tasks.go joins them.
	for _, folder := range []string{"./services/", "./services/worker/internal/"} {
		siblings, err := os.ReadDir(filepath.Join(root, folder))
		require.NoError(t, err)
		for _, one := range siblings {
			for _, other := range siblings {
				if tree := folder + one.Name(); other.Name() != one.Name() {
					banned[tree] = append(banned[tree], folder+other.Name())
				}
			}
		}
	}

	for tree, targets := range banned {
		for _, name := range graph.packagesIn(t, tree) {
			for _, target := range targets {
				assert.Empty(t, graph.chain(name, target, map[string]bool{}), "%s must not depend on %s", tree, target)
			}
		}
	}

	// Only direct imports count here: every package reaches os through fmt.
	for _, name := range append(graph.packagesIn(t, "./internal/session"), graph.packagesIn(t, "./internal/vault/keep")...) {
		for _, imported := range graph[name] {
			for _, impure := range []string{"os", "io", "net", "syscall", "log", "context", "math/rand", "crypto/rand", "github.com/rs/zerolog"} {
				assert.False(t, within(imported, impure), "%s must stay pure, and imports %s", name, imported)
			}
		}
	}
}

func TestTheCoreReadsNoClockAndStartsNoGoroutine(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(root, "internal/session/*/*.go"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	rules, err := filepath.Glob(filepath.Join(root, "internal/vault/keep/*.go"))
	require.NoError(t, err)
	files = append(files, rules...)
	impure := regexp.MustCompile(`\btime\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)\(|\bcatalog\.Load\(|(?m)^\s*go \w`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		if !strings.HasSuffix(file, "_test.go") {
			assert.Empty(t, impure.FindString(string(source)), file)
		}
	}
}

func TestChainFindsIndirectImports(t *testing.T) {
	graph := imports{"a": {"b", "c"}, "b": {"k8s.iota"}, "c": {"k8s.io/api"}}
	assert.Equal(t, "a -> c -> k8s.io/api", graph.chain("a", "k8s.io", map[string]bool{}))
	assert.Empty(t, graph.chain("b", "k8s.io", map[string]bool{}))
}

func TestModuleCanBeInstalled(t *testing.T) {
	var file struct{ Replace, Exclude []any }
	require.NoError(t, json.Unmarshal([]byte(goTool(t, "mod", "edit", "-json")), &file))
	assert.Empty(t, file.Replace, "go install refuses a module with replace directives")
	assert.Empty(t, file.Exclude, "go install refuses a module with exclude directives")
}

func (g imports) packagesIn(t *testing.T, tree string) (names []string) {
	for name := range g {
		if within(name, tree) {
			names = append(names, name)
		}
	}
	assert.NotEmpty(t, names, "there is a rule for %s, but no such package", tree)
	return names
}

// chain returns a path of imports from a package into the tree target, or "".
func (g imports) chain(from, target string, visited map[string]bool) string {
	if within(from, target) {
		return from
	}
	visited[from] = true
	for _, next := range g[from] {
		if visited[next] {
			continue
		}
		if rest := g.chain(next, target, visited); rest != "" {
			return from + " -> " + rest
		}
	}
	return ""
}

func within(name, tree string) bool { return name == tree || strings.HasPrefix(name, tree+"/") }

func goTool(t *testing.T, args ...string) string {
	var problems strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = root, &problems
	output, err := cmd.Output()
	require.NoError(t, err, problems.String())
	return string(output)
}
