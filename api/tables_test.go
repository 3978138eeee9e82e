package api

import (
	"flag"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/pkg/events"
)

var update = flag.Bool("update", false, "rewrite the lists of states, and the generated part of openapi.json")

func statesThat(has func(events.State) bool) (names []string) {
	for _, state := range events.States() {
		if has(state) {
			names = append(names, string(state))
		}
	}
	return names
}

// These files stand alone, so each needs a list of its own.
func TestListsOfStatesFollowTheTable(t *testing.T) {
	const monitoring = "deploy/kustomize/components/monitoring/"
	all := `"` + strings.Join(statesThat(func(events.State) bool { return true }), `", "`) + `"`
	// A long queue is the quota at work, and no fault.
	stuck := statesThat(func(s events.State) bool { return s.Passes() && s != events.StateQueued })

	for file, list := range map[string]struct{ pattern, want string }{
		"api/schemas/state.json":      {`(?s)"definitions".*?"x-extensible-enum": \[(.*?)\]`, all},
		monitoring + "dashboard.json": {`lullwake_oldest_session_seconds\{state=~\\"(.*?)\\"`, strings.Join(statesThat(events.State.Passes), "|")},
		monitoring + "rules.yaml":     {`lullwake_oldest_session_seconds\{state=~"(.*?)"`, strings.Join(stuck, "|")},
	} {
		text, err := os.ReadFile("../" + file)
		require.NoError(t, err)
		found := regexp.MustCompile(list.pattern).FindAllSubmatchIndex(text, -1)
		require.Len(t, found, 1, "%s must have one list of states", file)
		if from, to := found[0][2], found[0][3]; *update {
			require.NoError(t, os.WriteFile("../"+file, slices.Replace(text, from, to, []byte(list.want)...), 0o600))
		} else {
			assert.Equal(t, list.want, string(text[from:to]), "%s is out of date: run go test ./api -update", file)
		}
	}
}

func readYAML(t *testing.T, file string, into any) {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err, "api/%s is missing", file)
	require.NoError(t, yaml.Unmarshal(text, into), "api/%s", file)
}

func TestAsyncAPIFollowsTheTableOfTypes(t *testing.T) {
	type reference struct {
		Ref string `yaml:"$ref"`
	}
	var spec struct {
		Channels   map[string]struct{ Messages map[string]reference }
		Components struct {
			Messages map[string]struct {
				Name    string
				Payload any
			}
		}
	}
	readYAML(t, "asyncapi.yaml", &spec)
	typesOn := func(channels ...string) (types []string) {
		for _, channel := range channels {
			for _, message := range spec.Channels[channel].Messages {
				if name := spec.Components.Messages[path.Base(message.Ref)].Name; name != "" {
					types = append(types, name)
				}
			}
		}
		return types
	}
	emitted := []string{events.TypeState, events.TypeOutput, events.TypeResult, events.TypeFileChange, events.TypeEgressDenied}
	overtaking := slices.DeleteFunc(events.Types(), func(name string) bool { return !events.TraitsOf(name).Overtakes })
	assert.ElementsMatch(t, events.Types(), typesOn("in"), "the channel in of api/asyncapi.yaml")
	assert.ElementsMatch(t, overtaking, typesOn("control"), "the channel control of api/asyncapi.yaml")
	assert.ElementsMatch(t, emitted, typesOn("state", "output", "result", "agent"), "the output channels of api/asyncapi.yaml")

	for _, message := range spec.Components.Messages {
		if message.Name == "" {
			continue
		}
		file := "schemas/" + strings.TrimPrefix(message.Name, events.TypePrefix) + ".json"
		var schema struct{ Title string }
		readYAML(t, file, &schema)
		assert.Equal(t, message.Name, schema.Title, "the title of api/%s", file)

		payload, err := yaml.Marshal(message.Payload)
		require.NoError(t, err)
		for _, line := range []string{"const: " + message.Name + "\n", "$ref: " + file + "\n"} {
			assert.Contains(t, string(payload), line, "the message %s in api/asyncapi.yaml", message.Name)
		}
	}
}
