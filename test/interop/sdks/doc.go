// Package sdks builds the Python and TypeScript packages, installs them, and runs their scenarios,
// their documentation and their examples against a real lullwake dev. Its tests need the build
// tag "interop", npm and micromamba.
package sdks
