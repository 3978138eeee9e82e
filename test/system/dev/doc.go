// Package dev tests the lullwake dev command, as a process.
package dev
