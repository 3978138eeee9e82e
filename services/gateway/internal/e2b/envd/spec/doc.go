// Package spec has the messages of envd's two Connect services. The names and numbers are those that
// E2B's SDKs use. After changing a .proto file, run make generate.
package spec
