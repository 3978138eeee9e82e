package contract

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/test/harness"
)

var shared = harness.Share()

func TestMain(m *testing.M) { harness.Main(m) }

const apiDir = "../../../api"

type reference struct {
	Ref string `yaml:"$ref"`
}

// spec is the AsyncAPI file.
type spec struct {
	Channels map[string]struct {
		Address  string
		Messages map[string]reference
	}
	Operations map[string]struct {
		Channel reference
		Reply   struct{ Channel reference }
	}
	Components struct {
		Messages map[string]struct {
			Name             string
			Headers, Payload any
		}
	}

	compiler *jsonschema.Compiler
}

func loadSpec(t *testing.T) *spec {
	t.Helper()
	s := &spec{compiler: jsonschema.NewCompiler()}
	require.NoError(t, yaml.Unmarshal(readFile(t, apiDir+"/asyncapi.yaml"), s))
	s.compiler.DefaultDraft(jsonschema.Draft7)
	s.compiler.AssertFormat()
	s.compiler.UseLoader(closedLoader{})
	return s
}

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	b, err := os.ReadFile(name)
	require.NoError(t, err)
	return b
}

// closedLoader reads files of api/ with the room for later releases taken out, so that a field
// or a reason that the schemas do not list fails a test.
type closedLoader struct{}

func (closedLoader) Load(location string) (any, error) {
	u, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	b, err := os.ReadFile(apiDir + u.Path)
	if err != nil {
		return nil, err
	}
	var document any
	err = yaml.Unmarshal(b, &document) // JSON is YAML too.
	walk(document, func(schema map[string]any) {
		if values, ok := schema["x-extensible-enum"]; ok {
			schema["enum"] = values
		}
		if schema["type"] == "object" && schema["properties"] != nil && schema["additionalProperties"] == nil {
			schema["additionalProperties"] = false
		}
	})
	return document, err
}

// walk visits every object in a document.
func walk(v any, visit func(map[string]any)) {
	switch v := v.(type) {
	case map[string]any:
		visit(v)
		for _, member := range v {
			walk(member, visit)
		}
	case []any:
		for _, element := range v {
			walk(element, visit)
		}
	}
}

func (s *spec) schema(t *testing.T, location string) *jsonschema.Schema {
	t.Helper()
	schema, err := s.compiler.Compile("file:///" + location)
	require.NoError(t, err)
	return schema
}

func (s *spec) part(t *testing.T, message, part string) *jsonschema.Schema {
	t.Helper()
	return s.schema(t, "asyncapi.yaml#/components/messages/"+message+"/"+part)
}

func validate(schema *jsonschema.Schema, body []byte) error {
	instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	if err != nil {
		return err
	}
	return schema.Validate(instance)
}

var parameter = regexp.MustCompile(`\\\{\w+\\\}`)

// channelOf returns the channel whose address a subject fits.
func (s *spec) channelOf(t *testing.T, subject string) string {
	t.Helper()
	for name, channel := range s.Channels {
		pattern := parameter.ReplaceAllString(regexp.QuoteMeta(channel.Address), `[^.]+`)
		if regexp.MustCompile("^" + pattern + "$").MatchString(subject) {
			return name
		}
	}
	require.FailNow(t, "no channel has the subject "+subject)
	return ""
}

// replyChannel returns the channel that answers requests on another.
func (s *spec) replyChannel(channel string) string {
	for _, operation := range s.Operations {
		if path.Base(operation.Channel.Ref) == channel {
			return path.Base(operation.Reply.Channel.Ref)
		}
	}
	return ""
}

// match returns which of a channel's messages a NATS message is.
func (s *spec) match(t *testing.T, channel string, header map[string][]string, body []byte) (string, error) {
	t.Helper()
	headers := map[string]any{}
	for name, values := range header {
		headers[name] = values[0]
	}
	faults := []error{fmt.Errorf("no message of the channel %q fits %.500s", channel, body)}
	for _, key := range slices.Sorted(maps.Keys(s.Channels[channel].Messages)) {
		name := path.Base(s.Channels[channel].Messages[key].Ref)
		message, ok := s.Components.Messages[name]
		require.True(t, ok, "the message %s is not defined", name)
		var err error
		if message.Payload != nil {
			err = validate(s.part(t, name, "payload"), body)
		}
		if err == nil && message.Headers != nil {
			err = s.part(t, name, "headers").Validate(headers)
		}
		if err == nil {
			return key, nil
		}
		faults = append(faults, err)
	}
	return "", errors.Join(faults...)
}
