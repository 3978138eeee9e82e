// Package sdks builds the Python and TypeScript packages, installs them, and runs their scenarios,
// their documentation and the Python example against a real lullwake dev. Its tests need the build
// tag "interop", npm and micromamba.
package sdks
