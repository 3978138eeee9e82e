package api

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/pkg/events"
)

// The OpenAPI file stands alone, for the tools that make clients of it. So it has a copy of the
// schemas' types, without the rules between fields that such tools stumble on.

const (
	generatedFrom = "x-generated-from"
	components    = "#/components/schemas/"
	lineWidth     = 160
)

// named has the parts of schemas that become components, besides each type of event's data.
var named = map[string]string{
	"api.audit.json#/definitions/entry":                           "AuditEntry",
	"api.audit.json#/definitions/page":                            "AuditPage",
	"api.history.json#/definitions/history":                       "History",
	"api.history.json#/definitions/item":                          "HistoryItem",
	"api.status.json#/definitions/status":                         "Status",
	"api.status.json#/definitions/status/properties/alarms/items": "Alarm",
	"common.json#/definitions/actor":                              "Actor",
	"api.usage.json#/definitions/amounts":                         "Amounts",
	"api.usage.json#/definitions/row":                             "UsageRow",
	"api.usage.json#/definitions/usage":                           "Usage",
	"common.json#/definitions/base64":                             "Base64",
	"common.json#/definitions/duration":                           "Duration",
	"common.json#/definitions/env":                                "Env",
	"common.json#/definitions/labels":                             "Labels",
	"common.json#/definitions/name":                               "Name",
	"common.json#/definitions/object":                             "StoredObject",
	"common.json#/definitions/path":                               "FilePath",
	"common.json#/definitions/process":                            "ProcessInfo",
	"common.json#/definitions/snapshot":                           "Snapshot",
	"common.json#/definitions/tty":                                "TerminalSize",
	"result.json#/properties/entries/items":                       "Entry",
	"result.json#/properties/kept/items":                          "Kept",
	"result.json#/properties/error":                               "CodeError",
	"common.json#/definitions/resources":                          "Resources",
	"state.json#":                                                 "StateChange",
	"state.json#/definitions/state":                               "State",
}

// tree is JSON with its members in order.
type tree = *yaml.Node

func parse(t *testing.T, text string) tree {
	var document yaml.Node
	require.NoError(t, yaml.Unmarshal([]byte(text), &document))
	return document.Content[0]
}

func load(t *testing.T, file string) tree {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return parse(t, string(text))
}

func member(object tree, keys ...string) tree {
	for _, key := range keys {
		var found tree
		for pair := range slices.Chunk(object.Content, 2) {
			if pair[0].Value == key {
				found = pair[1]
			}
		}
		if object = found; object == nil {
			break
		}
	}
	return object
}

func text(value string) tree {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value}
}

func object(pairs ...tree) tree { return &yaml.Node{Kind: yaml.MappingNode, Content: pairs} }

func list(items ...tree) tree { return &yaml.Node{Kind: yaml.SequenceNode, Content: items} }

func refer(name string) tree { return object(text("$ref"), text(components+name)) }

// bundler copies schemas into components.
type bundler struct {
	t     *testing.T
	names map[string]string
}

func (b bundler) find(place string) tree {
	file, pointer, _ := strings.Cut(place, "#")
	found := member(load(b.t, "schemas/"+file), strings.Split(pointer, "/")[1:]...)
	require.NotNil(b.t, found, "api/schemas has no %s", place)
	return found
}

// use returns a reference to the schema at place, or a copy if it has no name.
func (b bundler) use(place string, schema tree) tree {
	if name, ok := b.names[place]; ok {
		return refer(name)
	}
	return b.copyOf(place, schema)
}

func (b bundler) copyOf(place string, schema tree) tree {
	if schema.Kind != yaml.MappingNode {
		return schema
	}
	copied := object()
	for pair := range slices.Chunk(schema.Content, 2) {
		key, value := pair[0].Value, pair[1]
		within := place + "/" + key
		switch key {
		case "$schema", "$ref", "title", "definitions", "if", "then", "else", "not", "dependencies", "additionalItems":
			continue
		case "properties":
			value = object()
			for property := range slices.Chunk(pair[1].Content, 2) {
				value.Content = append(value.Content, property[0], b.use(within+"/"+property[0].Value, property[1]))
			}
		case "items", "additionalProperties":
			if value.Kind == yaml.SequenceNode {
				value = member(schema, "additionalItems")
			}
			value = b.use(within, value)
		case "allOf", "anyOf", "oneOf":
			if member(schema, "properties") != nil {
				continue
			}
			value = list()
			for _, choice := range pair[1].Content {
				value.Content = append(value.Content, b.copyOf(within, choice))
			}
		}
		copied.Content = append(copied.Content, pair[0], value)
	}
	if ref := member(schema, "$ref"); ref != nil {
		target := ref.Value
		if file, _, _ := strings.Cut(place, "#"); target[0] == '#' {
			target = file + target
		} else if !strings.Contains(target, "#") {
			target += "#"
		}
		for pair := range slices.Chunk(b.use(target, b.find(target)).Content, 2) {
			if member(copied, pair[0].Value) == nil {
				copied.Content = append(copied.Content, pair...)
			}
		}
	}
	return copied
}

func generateComponents(t *testing.T) map[string]tree {
	b := bundler{t, maps.Clone(named)}
	files, err := filepath.Glob("schemas/*.json")
	require.NoError(t, err)
	requests, answers, types, bodies := object(), object(), list(), list()
	for _, file := range files {
		title, place := member(load(t, file), "title").Value, filepath.Base(file)+"#"
		short, isType := strings.CutPrefix(title, events.TypePrefix)
		if !isType {
			continue
		}
		if b.names[place] == "" {
			for word := range strings.SplitSeq(short, ".") {
				b.names[place] += strings.ToUpper(word[:1]) + word[1:]
			}
		}
		if data := refer(b.names[place]); slices.Contains(events.Types(), title) {
			requests.Content, types.Content, bodies.Content = append(requests.Content, text(short), data), append(types.Content, text(short)), append(bodies.Content, data)
		} else {
			answers.Content = append(answers.Content, text(title), data)
		}
	}
	generated := map[string]tree{}
	add := func(name, from string, pairs ...tree) {
		require.NotContains(t, generated, name)
		generated[name] = object(append([]tree{text(generatedFrom), text("schemas/" + from)}, pairs...)...)
	}
	for place, name := range b.names {
		add(name, strings.TrimSuffix(place, "#"), b.copyOf(place, b.find(place)).Content...)
	}
	add("RequestType", "", text("type"), text("string"), text("enum"), types)
	add("RequestData", "", text("anyOf"), bodies)
	add("Requests", "", text("description"), text("The data of each type that a session takes."), text("type"), text("object"), text("properties"), requests)
	add("Answers", "", text("description"), text("The data of each type that a session emits."), text("type"), text("object"), text("properties"), answers)
	return generated
}

// format writes on one line whatever fits, given the columns that are taken.
func format(node tree, indent string, taken int) string {
	if node.Kind == yaml.ScalarNode {
		if node.Style != yaml.DoubleQuotedStyle {
			return node.Value
		}
		var quoted bytes.Buffer
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(node.Value) // A string always encodes.
		return strings.TrimSpace(quoted.String())
	}
	open, end, size, inner := "[", "]", 1, indent+"  "
	if node.Kind == yaml.MappingNode {
		open, end, size = "{", "}", 2
	}
	var parts []string
	for item := range slices.Chunk(node.Content, size) {
		var key string
		if size == 2 {
			key = format(item[0], "", 0) + ": "
		}
		parts = append(parts, key+format(item[size-1], inner, len(inner+key)))
	}
	if line := open + strings.Join(parts, ", ") + end; len(parts) == 0 || taken+len(line) <= lineWidth && !strings.Contains(line, "\n") {
		return line
	}
	return open + "\n" + inner + strings.Join(parts, ",\n"+inner) + "\n" + indent + end
}

func TestOpenAPIHasTheTypesOfTheSchemas(t *testing.T) {
	document, generated := load(t, "openapi.json"), generateComponents(t)
	schemas, written := member(document, "components", "schemas"), object()
	for pair := range slices.Chunk(schemas.Content, 2) {
		if member(pair[1], generatedFrom) == nil {
			require.NotContains(t, generated, pair[0].Value, "api/openapi.json has a component of its own by that name")
			written.Content = append(written.Content, pair...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(generated)) {
		written.Content = append(written.Content, text(name), generated[name])
	}
	schemas.Content = written.Content
	if current := format(document, "", 0) + "\n"; *update {
		require.NoError(t, os.WriteFile("openapi.json", []byte(current), 0o600))
	} else {
		assert.True(t, current == openAPI, "api/openapi.json is out of date: run go test ./api -update")
	}
}
