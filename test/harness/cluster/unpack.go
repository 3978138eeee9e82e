package cluster

import "context"

// UnpackDebian puts the files of Debian packages under dir, for a test that needs a server's
// program without its service being started.
func UnpackDebian(ctx context.Context, dir string, packages ...string) error {
	return unpackDebian(ctx, dir, packages)
}
