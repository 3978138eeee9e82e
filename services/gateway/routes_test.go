package gateway

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/api"
)

type parameter struct {
	Ref      string `json:"$ref"`
	Name, In string
}

// The system tests take their routes from the description, so this is what makes them cover all.
func TestOpenAPIDescribesExactlyTheRoutes(t *testing.T) {
	var description struct {
		Paths      map[string]map[string]json.RawMessage
		Components struct{ Parameters map[string]parameter }
	}
	require.NoError(t, json.Unmarshal(api.OpenAPI(), &description))
	names := func(in string, parameters []parameter) (names []string) {
		for _, p := range parameters {
			if name, ok := strings.CutPrefix(p.Ref, "#/components/parameters/"); ok {
				p = description.Components.Parameters[name]
			}
			if p.In == in {
				names = append(names, p.Name)
			}
		}
		return names
	}

	wildcard := regexp.MustCompile(`\{(\w+)\}`)
	mux, described := new(gateway).newMux(), map[string]bool{}
	for path, item := range description.Paths {
		var shared []parameter
		if item["parameters"] != nil {
			require.NoError(t, json.Unmarshal(item["parameters"], &shared))
			delete(item, "parameters")
		}
		var wildcards []string
		for _, match := range wildcard.FindAllStringSubmatch(path, -1) {
			wildcards = append(wildcards, match[1])
		}
		for method, text := range item {
			var operation struct {
				Parameters []parameter
				Security   []any
			}
			require.NoError(t, json.Unmarshal(text, &operation))
			_, pattern := mux.Handler(&http.Request{Method: strings.ToUpper(method), URL: &url.URL{Path: wildcard.ReplaceAllString(path, "1")}})
			i := slices.IndexFunc(routes(), func(r route) bool { return r.pattern == pattern })
			require.NotEqual(t, -1, i, "%s %s is in api/openapi.json, and is no route", method, path)
			described[pattern] = true

			route, parameters := routes()[i], slices.Concat(shared, operation.Parameters)
			assert.Equal(t, strings.NewReplacer("...", "", "{$}", "").Replace(pattern[strings.Index(pattern, "/"):]), path)
			assert.ElementsMatch(t, wildcards, names("path", parameters), pattern)
			assert.ElementsMatch(t, route.query, names("query", parameters), pattern)
			assert.Equal(t, route.public, operation.Security != nil, "whether %s is public", pattern)
		}
	}
	for _, route := range routes() {
		assert.True(t, described[route.pattern], "%s is not in api/openapi.json", route.pattern)
	}
}

func TestEveryRouteWithATokenNamesItsScopes(t *testing.T) {
	for _, route := range routes() {
		assert.Equal(t, route.public, route.needs == 0, route.pattern)
	}
}
