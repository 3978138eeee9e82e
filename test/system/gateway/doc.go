// Package gateway tests the HTTP routes against the real services, on local sandboxes, and holds
// every response against the OpenAPI file.
package gateway
