package gateway

import (
	"bytes"
	"encoding/json"
	"mime"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/api"
)

type object = map[string]any

// description is the OpenAPI file with the room for later releases taken out, so that a field or
// value that it does not list fails a test.
var description = sync.OnceValue(func() any {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(api.OpenAPI()))
	if err != nil {
		panic(err)
	}
	closeSchemas(document)
	return document
})

func closeSchemas(v any) {
	switch v := v.(type) {
	case object:
		if values, ok := v["x-extensible-enum"]; ok {
			v["enum"] = values
		}
		if v["properties"] != nil && v["additionalProperties"] == nil {
			v["additionalProperties"] = false
		}
		for _, member := range v {
			closeSchemas(member)
		}
	case []any:
		for _, element := range v {
			closeSchemas(element)
		}
	}
}

// at returns the object that keys lead to, or nil.
func at(v any, keys ...string) object {
	for _, key := range keys {
		parent, _ := v.(object)
		v = parent[key]
	}
	found, _ := v.(object)
	return found
}

// follow returns what v refers to, or else v.
func follow(v object) object {
	if ref, ok := v["$ref"].(string); ok {
		return at(description(), strings.Split(ref, "/")[1:]...)
	}
	return v
}

// split returns a route's method, if it has one, and its path as OpenAPI writes it.
func split(pattern string) (method, path string) {
	slash := strings.Index(pattern, "/")
	return strings.ToLower(strings.TrimSpace(pattern[:slash])), strings.NewReplacer("...", "", "{$}", "").Replace(pattern[slash:])
}

// routes has the pattern of each route, and whether it is public. The gateway's own tests hold
// the description against its table, so these are all that it serves.
var routes = func() map[string]bool {
	public := map[string]bool{}
	for path, item := range at(description(), "paths") {
		if path = strings.NewReplacer("{path}", "{path...}", "{snapshot}", "{snapshot...}").Replace(path); path == "/" {
			path = "/{$}"
		}
		for method, operation := range at(item) {
			pattern := strings.ToUpper(method) + " " + path
			if strings.Contains(path, "/ports/") {
				pattern = path // A sandbox's server gets any method.
			}
			if method != "parameters" {
				public[pattern] = at(operation)["security"] != nil
			}
		}
	}
	return public
}()

var router = func() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern := range routes {
		mux.Handle(pattern, http.NotFoundHandler())
	}
	return mux
}()

func holdAgainstOpenAPI(t *testing.T, r *http.Request, got reply) {
	t.Helper()
	_, pattern := router.Handler(r)
	if pattern == "" || r.Header.Get("Host") != "" {
		return
	}
	method, path := split(pattern)
	if method == "" {
		method = strings.ToLower(r.Method)
	}
	responses := at(description(), "paths", path, method, "responses")
	response := follow(at(responses, strconv.Itoa(got.status)))
	if response == nil && responses["default"] != nil {
		return
	}
	require.NotNil(t, response, "%s answers %d, which is not described: %.300s", pattern, got.status, got.body)
	if got.body == "" || at(response, "content", "*/*") != nil {
		return
	}
	mediaType, _, _ := mime.ParseMediaType(got.header.Get("Content-Type"))
	content := at(response, "content", mediaType)
	require.NotNil(t, content, "%s answers %d as %s, which is not described", pattern, got.status, mediaType)
	if strings.HasSuffix(mediaType, "json") {
		body, err := jsonschema.UnmarshalJSON(strings.NewReader(got.body))
		require.NoError(t, err)
		require.NoError(t, compile(t, content["schema"]).Validate(body), "%s answers %.500s", pattern, got.body)
	}
}

var compiled sync.Map

func compile(t *testing.T, schema any) *jsonschema.Schema {
	t.Helper()
	key, err := json.Marshal(schema)
	require.NoError(t, err)
	if known, ok := compiled.Load(string(key)); ok {
		return known.(*jsonschema.Schema)
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	require.NoError(t, compiler.AddResource("schema.json", object{"allOf": []any{schema}, "components": at(description(), "components")}))
	result, err := compiler.Compile("schema.json")
	require.NoError(t, err)
	compiled.Store(string(key), result)
	return result
}

var wildcard = regexp.MustCompile(`\{(\w+)\}`)

func TestPublicRoutes(t *testing.T) {
	c := calling(t).with("")
	assert.Equal(t, string(api.OpenAPI()), c.get("/openapi.json").is(http.StatusOK).body)
	assert.Contains(t, c.get("/").is(http.StatusOK).body, "<html")
	assert.Contains(t, c.get("/dashboard/icon.svg").is(http.StatusOK).body, "<svg")
	for _, path := range []string{"/livez", "/readyz", "/healthz"} {
		c.stack.NewSession(t).Await(path, func() bool { return c.get(path).body == "ok\n" })
	}
}

func TestRequestsThatFitNoRoute(t *testing.T) {
	c := calling(t)
	c.get("/v2/sessions").problem(http.StatusNotFound, "no_route", "/openapi.json")
	refusal := c.do(http.MethodDelete, pathOf("a")+"/events", "").problem(http.StatusMethodNotAllowed, "no_route", "POST")
	assert.Equal(t, "GET, HEAD, POST", refusal.header.Get("Allow"))
	c.get("/v1/sessions?lable=a=b").problem(http.StatusBadRequest, "bad_request", `unknown parameter "lable"`)
	c.get("/v1/sessions?label=%zz").problem(http.StatusBadRequest, "bad_request", "malformed")
}
