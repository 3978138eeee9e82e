package wire

import (
	"context"
	"fmt"
	"io"
)

// Probe makes sure that a runner answers, and closes conn. It names no owner, so the runner turns
// it away and stays free for any session.
func Probe(ctx context.Context, conn io.ReadWriteCloser) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err := writeOpening(conn, &greeting{Versions: versions})
	if err == nil {
		err = readOpening(conn, new(answer))
	}
	if err != nil {
		return fmt.Errorf("probe the runner: %w", err)
	}
	return nil
}
