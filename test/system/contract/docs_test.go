package contract

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const docsFile = "../../../docs/events.md"

// An example is a block that opens with "```json CHANNEL".
var example = regexp.MustCompile("(?s)```json ?(\\w*)\n(.*?)```")

func TestExamplesInTheDocsAreValid(t *testing.T) {
	spec := loadSpec(t)
	examples := example.FindAllStringSubmatch(string(readFile(t, docsFile)), -1)
	require.NotEmpty(t, examples)
	for _, found := range examples {
		channel, body := found[1], found[2]
		_, err := spec.match(t, channel, nil, []byte(body))
		require.NoError(t, err)
		if channel == "in" {
			assert.NoError(t, judge(body), body)
		}
	}
}

func TestDocsNameEveryFieldAndValue(t *testing.T) {
	docs := string(readFile(t, docsFile)) + string(readFile(t, filepath.Dir(docsFile)+"/audit.md"))
	files, err := filepath.Glob(apiDir + "/schemas/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		if strings.HasPrefix(filepath.Base(file), "profiles") {
			continue // It is not about events.
		}
		var document any
		require.NoError(t, json.Unmarshal(readFile(t, file), &document), file)
		walk(document, func(schema map[string]any) {
			properties, _ := schema["properties"].(map[string]any)
			names := slices.Collect(maps.Keys(properties))
			values, _ := schema["x-extensible-enum"].([]any)
			for _, value := range values {
				names = append(names, value.(string))
			}
			for _, name := range names {
				if !strings.Contains(docs, "`"+name+"`") {
					t.Errorf("the docs lack %q, which is in %s", name, filepath.Base(file))
				}
			}
		})
	}
}
