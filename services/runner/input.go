package runner

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/pty"
)

// endOfFile is Ctrl-D.
const endOfFile = 4

var errInputClosed = errors.New("the command's input is closed")

// openStreams returns both ends of a command's standard streams. Ours has no input unless it is fed.
func openStreams(size *events.TTY, fed bool) (ours, theirs [3]*os.File, err error) {
	var errs [3]error
	ours[2], theirs[2], errs[2] = os.Pipe()
	switch {
	case size != nil:
		// Nothing writes to that pipe, so standard error is empty.
		closeAll(theirs[2:])
		var master, keyboard pty.Master
		if master, theirs[0], errs[1] = pty.Open(); errs[1] == nil {
			master.Resize(uint16(size.Rows), uint16(size.Cols))
			keyboard, errs[0] = master.Dup()
		}
		ours[0], ours[1], theirs[1], theirs[2] = keyboard.File, master.File, theirs[0], theirs[0]
	case fed:
		theirs[0], ours[0], errs[0] = os.Pipe()
	default:
		// Some programs search a pipe on standard input instead of the working folder.
		theirs[0], errs[0] = os.Open(os.DevNull)
	}
	if size == nil {
		ours[1], theirs[1], errs[1] = os.Pipe()
	}
	if err = errors.Join(errs[:]...); err != nil {
		closeAll(append(ours[:], theirs[:]...))
	}
	return ours, theirs, err
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close() // A nil or closed one only returns an error.
	}
}

// openContent returns input that came with its work or ahead of it, or nil if there is none.
func openContent(inline []byte, uploaded bool, upload *files.Upload) (io.ReadCloser, error) {
	switch {
	case uploaded:
		content, err := upload.Open()
		if err != nil {
			return nil, files.Explain(err, "cannot read the command's input")
		}
		return content, nil
	case len(inline) > 0:
		return io.NopCloser(bytes.NewReader(inline)), nil
	}
	return nil, nil
}

// input is the runner's end of a command's standard input. It buffers nothing.
type input struct {
	// file is nil if the command has none.
	file     *os.File
	terminal bool

	// turn is full while someone writes, and guards the rest.
	turn            chan struct{}
	closed, midLine bool
	// fed counts what feed has written.
	fed int64
}

func newInput(file *os.File, terminal bool) *input {
	return &input{file: file, terminal: terminal, turn: make(chan struct{}, 1), closed: file == nil}
}

// begin writes what the command came with, if that is not nil, ahead of all else. It does not wait.
func (in *input) begin(content io.ReadCloser, last bool) {
	if content == nil {
		return
	}
	in.turn <- struct{}{}
	go func() {
		defer func() { <-in.turn }()
		_, _ = io.Copy(in, content) // The command need not read it.
		if _ = content.Close(); last {
			_ = in.close()
		}
	}()
}

// feed writes all of content, unless ctx or the command ends first. offset, if set, is where it belongs.
func (in *input) feed(ctx context.Context, content io.Reader, offset *int64, last bool) (written int64, err error) {
	select {
	case in.turn <- struct{}{}:
		defer func() { <-in.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if offset != nil {
		if err := in.skip(content, *offset, last); err != nil {
			return 0, err
		}
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = in.file.SetWriteDeadline(time.Now())
		close(interrupted)
	})
	written, err = io.Copy(in, content)
	if in.fed += written; err == nil && last && !in.closed {
		err = in.close()
	}
	if !stop() {
		<-interrupted
		_ = in.file.SetWriteDeadline(time.Time{})
	}
	return written, err
}

// skip reads past as much of content as the command has had.
func (in *input) skip(content io.Reader, offset int64, last bool) error {
	if offset > in.fed {
		return wire.Failf(events.ReasonWrongOffset, "the command has had %d bytes of input, and this starts at %d", in.fed, offset)
	}
	n, err := io.Copy(io.Discard, io.LimitReader(content, in.fed-offset))
	if err == nil && last && offset+n < in.fed {
		return wire.Failf(events.ReasonWrongOffset, "the command has had %d bytes of input, and this ends it at %d", in.fed, offset+n)
	}
	return err
}

func (in *input) Write(b []byte) (int, error) {
	if in.closed {
		return 0, errInputClosed
	}
	n, err := in.file.Write(b)
	if n > 0 {
		in.midLine = b[n-1] != '\n' && b[n-1] != '\r'
	}
	return n, err
}

func (in *input) close() error {
	if !in.terminal {
		in.closed = true
		return in.file.Close()
	}
	keys := []byte{endOfFile}
	if in.midLine {
		// The first only passes on the line.
		keys = append(keys, endOfFile)
	}
	in.midLine = false
	_, err := in.file.Write(keys)
	return err
}

// end fails whatever is still being written, once the command has ended.
func (in *input) end() { closeAll([]*os.File{in.file}) }
