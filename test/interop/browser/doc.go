// Package browser tests the dashboard in Chromium against a real stack, and type-checks it. Its
// tests need the build tag "interop" and Node.js with npm. The scenarios are in testdata.
package browser
