package manual

import (
	"cmp"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/pkg/events"
)

var (
	update    = flag.Bool("update", false, "rewrite the generated tables")
	generated = regexp.MustCompile(`(?s)(<!-- generated:(\w+) -->\n).*?(<!-- end -->)`)
)

func TestGeneratedTablesAreCurrent(t *testing.T) {
	tables := map[string]string{"types": typeTable(t), "states": stateTable(), "routes": routeTable(t)}
	definitions := load(t, "api/schemas/profiles.json").at("definitions")
	for _, name := range []string{"tenant", "profile", "route", "issuer", "hook", "rule"} {
		tables[name] = header("Key", "Default", "Meaning") + keyRows("", definitions.at(name), definitions)
	}
	for _, page := range files(t, ".md") {
		text := read(t, page)
		current := generated.ReplaceAllStringFunc(text, func(block string) string {
			match := generated.FindStringSubmatch(block)
			table, ok := tables[match[2]]
			require.True(t, ok, "%s asks for the table %q, which is unknown or already shown", page, match[2])
			delete(tables, match[2])
			return match[1] + table + "\n" + match[3]
		})
		if *update {
			require.NoError(t, os.WriteFile(checkout+page, []byte(current), 0o600))
		} else {
			assert.Equal(t, current, text, "%s is stale: run go test ./internal/manual -update", page)
		}
	}
	assert.Empty(t, tables, "no page shows these")
}

func typeTable(t *testing.T) string {
	table := header("Type", "Does", "Fields")
	for _, eventType := range events.Types() {
		name := strings.TrimPrefix(eventType, events.TypePrefix)
		schema := load(t, "api/schemas/"+name+".json")
		var fields []string
		for _, field := range schema.at("properties").keys() {
			if schema.requires(field) {
				fields = append(fields, "**"+code(field)+"**")
			} else {
				fields = append(fields, code(field))
			}
		}
		does, _, _ := strings.Cut(strings.TrimSuffix(schema.at("description").Value, "."), ". ")
		table += row(code(name), does+".", strings.Join(fields, ", "))
	}
	return table
}

func stateTable() string {
	table, yes := header("State", "Has a pod", "Takes work", "Holds or awaits a quota slot"), map[bool]string{true: "yes"}
	for _, state := range events.States() {
		table += row(code(string(state)), yes[state.HasPod()], yes[state.TakesWork()], yes[state.HoldsSlot()])
	}
	return table
}

func routeTable(t *testing.T) string {
	table, paths := header("Route", "Does"), load(t, "api/openapi.json").at("paths")
	for _, path := range paths.keys() {
		methods := slices.DeleteFunc(paths.at(path).keys(), func(key string) bool { return key == "parameters" })
		// A proxy takes every method alike.
		if slices.Contains(methods, "options") {
			table += row(code(path), paths.at(path).at("get").at("summary").Value+".")
			continue
		}
		for _, method := range methods {
			table += row(code(strings.ToUpper(method)+" "+path), paths.at(path).at(method).at("summary").Value+".")
		}
	}
	return table
}

// keyRows gives a row to each key that the schema describes. Its parent's row names any other.
func keyRows(prefix string, schema, definitions node) (rows string) {
	describe := func(key node) string {
		if shared := strings.TrimPrefix(key.at("$ref").Value, "#/definitions/"); shared == "command" {
			key = definitions.at(shared)
		}
		return key.at("description").Value
	}
	for _, name := range schema.at("properties").keys() {
		key := schema.at("properties").at(name)
		inner, innerPrefix := key, prefix+name+"."
		if named := key.at("additionalProperties"); len(named.at("properties").keys()) > 0 {
			inner, innerPrefix = named, innerPrefix+"NAME."
		}
		meaning, fallback := describe(key), code(key.at("default").Value)
		if schema.requires(name) {
			fallback = "required"
		}
		var others []string
		for _, child := range inner.at("properties").keys() {
			if describe(inner.at("properties").at(child)) == "" {
				others = append(others, code(child))
			}
		}
		if others != nil {
			meaning += " It takes " + strings.Join(others, ", ") + "."
		}
		if values := key.at("enum").values(); values != nil {
			meaning += " One of `" + strings.Join(values, "`, `") + "`."
		}
		if meaning != "" {
			rows += row(code(prefix+name), fallback, strings.ReplaceAll(meaning, "*", `\*`))
		}
		rows += keyRows(innerPrefix, inner, definitions)
	}
	return rows
}

func header(cells ...string) string {
	return row(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

// A node is JSON that keeps the order of its keys. What is absent reads as empty.
type node struct{ *yaml.Node }

func load(t *testing.T, name string) node {
	var document yaml.Node
	require.NoError(t, yaml.Unmarshal([]byte(read(t, name)), &document), name)
	return node{document.Content[0]}
}

func (n node) at(key string) node {
	var found *yaml.Node
	if i := slices.Index(n.keys(), key); i >= 0 {
		found = n.Content[2*i+1]
	}
	return node{cmp.Or(found, &yaml.Node{})}
}

func (n node) keys() (keys []string) {
	for pair := range slices.Chunk(n.Content, 2) {
		keys = append(keys, pair[0].Value)
	}
	return keys
}

func (n node) values() (values []string) {
	for _, element := range n.Content {
		values = append(values, element.Value)
	}
	return values
}

func (n node) requires(key string) bool { return slices.Contains(n.at("required").values(), key) }
