package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Dial implements [sandbox.Provider].
func (p *Provider) Dial(ctx context.Context, endpoint sandbox.Endpoint) (io.ReadWriteCloser, error) {
	if endpoint.Sidecar {
		return nil, sandbox.ErrNoSidecar
	}
	f := p.folder(endpoint.Ref)
	// A runner's socket appears an instant before it listens.
	patience := time.Now().Add(5 * time.Second)
	var conn net.Conn
	err := poll(ctx, func() (bool, error) {
		seen, err := f.observe(endpoint.Ref)
		switch {
		case err != nil:
			return false, err
		case seen.PodUID == "" && seen.Message != "":
			return false, errors.New(seen.Message)
		case seen.PodUID == "":
			return false, fmt.Errorf("it is %s", seen.Phase)
		}
		if conn, err = dialSocket(ctx, f.path(socketFile)); err != nil && time.Now().Before(patience) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return nil, fmt.Errorf("dial sandbox %s: %w", f.name(), err)
	}
	return conn, nil
}

func (f folder) listening(ctx context.Context) bool {
	conn, err := dialSocket(ctx, f.path(socketFile))
	return err == nil && conn.Close() == nil
}

// dialSocket reaches a socket whose path is too long for an address through a short link.
func dialSocket(ctx context.Context, path string) (net.Conn, error) {
	const longestAddress = 103 // macOS's limit, the lower one
	if len(path) > longestAddress {
		dir, err := os.MkdirTemp("/tmp", "lullwake-") // $TMPDIR may be long too.
		if err != nil {
			return nil, err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		link := filepath.Join(dir, socketFile)
		if err := os.Symlink(path, link); err != nil {
			return nil, err
		}
		path = link
	}
	return new(net.Dialer).DialContext(ctx, "unix", path)
}
