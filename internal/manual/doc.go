// Package manual holds the manual against the checkout: its links, the names that it cites, and its
// generated tables. To rewrite those, run go test ./internal/manual -update.
package manual
