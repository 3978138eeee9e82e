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
	// Asking a busy disk takes a while, and then the next request is for all that was written meanwhile.
	asking := make(chan struct{}, 1)
	defer func() { asking <- struct{}{} }()
	for begun := int64(0); ctx.Err() == nil; {
		// Hiding ReadFrom keeps the copy to this buffer.
		n, err := io.CopyBuffer(struct{ io.Writer }{f}, io.LimitReader(content, bufferSize), buffer[:])
		if total += n; err != nil || n < bufferSize {
			return total, err
		}
		if offset, length := begun, total-begun; length >= stride && len(asking) == 0 {
			asking <- struct{}{}
			begun = total
			go func() {
				BeginSync(f, offset, length)
				<-asking
			}()
		}
	}
	return total, ctx.Err()
}
