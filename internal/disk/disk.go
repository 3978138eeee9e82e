// Package disk makes bulk writes durable without waiting for each.
package disk

import (
	"context"
	"io"
	"os"
	"sync"
)

const (
	bufferSize = 256 << 10
	// stride is how much is written before the disk is set to work on it. Others' syncs wait behind it.
	stride = 1 << 20
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Fill copies content into a new file, until ctx ends. The disk works meanwhile, so a Sync afterwards
// has little to wait for.
func Fill(ctx context.Context, f *os.File, content io.Reader) (total int64, err error) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for begun := int64(0); ctx.Err() == nil; {
		// Hiding ReadFrom keeps the copy to this buffer.
		n, err := io.CopyBuffer(struct{ io.Writer }{f}, io.LimitReader(content, bufferSize), buffer[:])
		if total += n; err != nil || n < bufferSize {
			return total, err
		}
		if total-begun >= stride {
			BeginSync(f, begun, total-begun)
			begun = total
		}
	}
	return total, ctx.Err()
}
