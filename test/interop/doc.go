// Package interop sends Lullwake events that other people's tools have made. Its tests need the
// build tag "interop" and Node.js with npm; they install the rest into the user's cache folder.
package interop
