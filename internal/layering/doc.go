// Package layering has no code. Its tests hold the rules on what may import what.
package layering
