// Package api holds the descriptions of Lullwake's interfaces that a program serves.
package api

import _ "embed"

// OpenAPI describes the gateway's routes, as JSON.
//
//go:embed openapi.json
var OpenAPI []byte
