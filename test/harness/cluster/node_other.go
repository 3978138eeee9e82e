//go:build !linux

package cluster

import "context"

func startNode(context.Context, toolbox) error { return errNotLinux }

func stopNode(context.Context) error { return errNotLinux }

// RunNode needs Linux.
func RunNode(context.Context, string) error { return errNotLinux }
