// Package api holds the descriptions of Lullwake's interfaces that a program serves.
package api

import _ "embed"

//go:embed openapi.json
var openAPI string

// OpenAPI describes the gateway's routes, as JSON.
func OpenAPI() []byte { return []byte(openAPI) }
