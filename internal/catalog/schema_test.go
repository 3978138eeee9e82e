package catalog

import (
	"encoding/json"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

const checkout = "../../"

func loadSchema(t *testing.T) *jsonschema.Resolved {
	var schema jsonschema.Schema
	require.NoError(t, json.Unmarshal([]byte(read(t, checkout+"api/schemas/profiles.json")), &schema))
	resolved, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
	require.NoError(t, err)
	return resolved
}

// asJSON reads YAML as an editor does before it applies a schema.
func asJSON(t *testing.T, text string) (value any) {
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(encoded, &value))
	return value
}

// forms lists s and each schema that it may stand for.
func forms(root, s *jsonschema.Schema) []*jsonschema.Schema {
	if s == nil {
		return nil
	}
	list := []*jsonschema.Schema{s}
	for _, other := range slices.Concat(s.AllOf, s.AnyOf, []*jsonschema.Schema{root.Definitions[path.Base(s.Ref)]}) {
		list = append(list, forms(root, other)...)
	}
	return list
}

// eachMap visits each map of fixed keys in everythingFile. load reads the file as it then is.
func eachMap(t *testing.T, visit func(s *jsonschema.Schema, value map[string]any, load func() (*content, error))) {
	root, file := loadSchema(t).Schema(), asJSON(t, read(t, everythingFile))
	load := func() (*content, error) {
		text, err := json.Marshal(file)
		require.NoError(t, err)
		c, err := parseContent(text, DefaultProfile())
		if err == nil {
			c.replaced = nil
		}
		return c, err
	}
	var walk func(*jsonschema.Schema, any)
	walk = func(s *jsonschema.Schema, value any) {
		for _, s := range forms(root, s) {
			list, _ := value.([]any)
			for _, item := range list {
				walk(s.Items, item)
			}
			members, _ := value.(map[string]any)
			if members != nil && s.Properties != nil {
				visit(s, members, load)
			}
			for key, member := range members {
				if s.Properties != nil {
					walk(s.Properties[key], member)
				} else {
					walk(s.AdditionalProperties, member)
				}
			}
		}
	}
	walk(root, file)
}

func TestSchemaHasTheLoadersKeysChoicesAndDefaults(t *testing.T) {
	root, inFile := loadSchema(t).Schema(), map[string]bool{}
	eachMap(t, func(s *jsonschema.Schema, value map[string]any, load func() (*content, error)) {
		with := func(key string, member any) (*content, error) {
			before := maps.Clone(value)
			defer func() { clear(value); maps.Copy(value, before) }()
			if value[key] = member; member == nil {
				delete(value, key)
			}
			return load()
		}
		_, err := with("?", 1)
		require.Error(t, err)
		_, keys, _ := strings.Cut(err.Error(), "the keys here are ")
		assert.Equal(t, keys, strings.Join(slices.Sorted(maps.Keys(s.Properties)), ", "))
		assert.NotNil(t, s.AdditionalProperties, "the schema allows more than %s", keys)

		for _, key := range slices.Sorted(maps.Keys(value)) {
			inFile[key] = true
			if given := s.Properties[key].Default; given != nil {
				want, wantErr := with(key, nil)
				got, gotErr := with(key, given)
				assert.True(t, assert.ObjectsAreEqual(want, got), "the default of %s is not %s: %v, %v", key, given, wantErr, gotErr)
			}
			for _, form := range forms(root, s.Properties[key]) {
				if form.Enum != nil {
					_, err := with(key, "?")
					choices, _ := json.Marshal(form.Enum)
					assert.Regexp(t, "is not one of "+strings.NewReplacer(`","`, ", ", `["`, "", `"]`, "$").Replace(string(choices)), err)
				}
			}
			if slices.Contains(s.Required, key) {
				_, err := with(key, nil)
				assert.Error(t, err, "the loader does not need %s", key)
			}
		}
	})

	docs := read(t, checkout+"docs/configuration.md")
	for _, key := range propertiesOf(t) {
		assert.True(t, inFile[key], "%s lacks %s", everythingFile, key)
		assert.True(t, regexp.MustCompile("[`.]"+key+"[`.]").MatchString(docs), "docs/configuration.md lacks %s", key)
	}
}

func propertiesOf(t *testing.T) (keys []string) {
	var walk func(any)
	walk = func(v any) {
		list, _ := v.([]any)
		members, _ := v.(map[string]any)
		properties, _ := members["properties"].(map[string]any)
		keys = slices.AppendSeq(keys, maps.Keys(properties))
		for _, member := range slices.AppendSeq(list, maps.Values(members)) {
			walk(member)
		}
	}
	walk(asJSON(t, read(t, checkout+"api/schemas/profiles.json")))
	require.NotEmpty(t, keys)
	return keys
}

func TestSchemaRefusesWhatIsMalformed(t *testing.T) {
	schema := loadSchema(t)
	for _, m := range malformed {
		assert.Error(t, schema.Validate(asJSON(t, m.apply(t))), "%q", m)
	}
}

var (
	yamlBlock   = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	profileKeys = regexp.MustCompile(`(?m)^(tenants|profiles|issuers|hooks):`)
)

func TestFilesInDocsAndExamplesPassBothSchemaAndLoader(t *testing.T) {
	schema, found := loadSchema(t), 0
	check := func(name, text string) {
		if profileKeys.MatchString(text) {
			found++
			_, err := Parse([]byte(text), DefaultProfile())
			assert.NoError(t, err, "%s:\n%s", name, text)
			assert.NoError(t, schema.Validate(asJSON(t, text)), name)
		}
	}
	check("the sample", sample)
	for _, tree := range []string{everythingFile, checkout + "README.md", checkout + "docs", checkout + "examples"} {
		require.NoError(t, filepath.WalkDir(tree, func(name string, _ fs.DirEntry, err error) error {
			switch filepath.Ext(name) {
			case ".yaml":
				check(name, read(t, name))
			case ".md":
				for _, block := range yamlBlock.FindAllStringSubmatch(read(t, name), -1) {
					check(name, block[1])
				}
			}
			return err
		}))
	}
	assert.Greater(t, found, 5)
}
