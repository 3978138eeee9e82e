package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// Making a file costs the kernel far more than reading it from an archive costs us. So small files are
// gathered by folder, and several folders are written at once.

const (
	batchBytes = 256 << 10
	batchFiles = 256
	maxBatches = 8
)

var batchBuffers = sync.Pool{New: func() any { return new([batchBytes]byte) }}

// A batch is a run of files in one folder.
type batch struct {
	folder     *os.Root
	folderName string
	unseen     bool
	headers    []*tar.Header
	// content has their bytes, up to size.
	content *[batchBytes]byte
	size    int64
}

func (b *batch) write() error {
	defer batchBuffers.Put(b.content)
	defer b.folder.Close()
	content := bytes.NewBuffer(b.content[:b.size])
	for _, h := range b.headers {
		data := content.Next(int(h.Size))
		create := func(name string) error {
			return writeFile(b.folder, name, h, func(f *os.File) error {
				_, err := f.Write(data)
				return err
			})
		}
		err := fs.ErrExist
		if b.unseen {
			err = create(leaf(h))
		}
		if errors.Is(err, fs.ErrExist) {
			err = replace(b.folder, h, create)
		}
		if err != nil {
			return entryError(h.Name, err)
		}
	}
	return nil
}

// A crew writes batches, and those of one folder in order, by whatever names it goes.
type crew struct {
	slots   chan struct{}
	working sync.WaitGroup
	// latest has, by a hash of the folder, what is closed when its last batch is written.
	latest  [61]chan struct{}
	failure atomic.Pointer[error]
}

// take owns b, and may wait for room.
func (c *crew) take(b *batch) {
	var inode uint64
	if info, err := b.folder.Stat("."); err == nil {
		inode = info.Sys().(*syscall.Stat_t).Ino
	}
	latest, done := &c.latest[inode%uint64(len(c.latest))], make(chan struct{})
	before := *latest
	*latest = done
	c.slots <- struct{}{}
	c.working.Go(func() {
		if before != nil {
			<-before
		}
		if err := b.write(); err != nil {
			c.failure.CompareAndSwap(nil, &err)
		}
		close(done)
		<-c.slots
	})
}

// err is the first failure so far.
func (c *crew) err() error {
	if err := c.failure.Load(); err != nil {
		return *err
	}
	return nil
}
