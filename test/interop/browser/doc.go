// Package browser tests the dashboard and the TypeScript SDK in Chromium against a real stack. Its
// tests need the build tag "interop" and Node.js with npm. The scenarios are in testdata.
package browser
