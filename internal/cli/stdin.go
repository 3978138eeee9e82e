package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/google/uuid"

	"github.com/lullwake/lullwake/pkg/events"
)

// maxInlineStdin is the most input that travels in the exec event itself.
const maxInlineStdin = 128 << 10

// input is a command's standard input. rest is nil if head is all of it.
type input struct {
	head []byte
	rest io.Reader
}

func (a *app) readStdin(ignore bool) (input, error) {
	if ignore || isTerminal(a.stdin) {
		return input{}, nil
	}
	stdin := &watchedReader{Reader: a.stdin, stalled: func() {
		a.notef("waiting for standard input to end; pass -n if the command needs none")
	}}
	head, err := io.ReadAll(io.LimitReader(stdin, maxInlineStdin+1))
	if err != nil {
		return input{}, fmt.Errorf("read standard input: %w\nPass -n if the command needs none", err)
	}
	if len(head) <= maxInlineStdin {
		return input{head: head}, nil
	}
	return input{head: head, rest: stdin}, nil
}

// stdinFor is standard input for a command that reads all of it, and would seem to hang meanwhile.
func (a *app) stdinFor(what string) io.Reader {
	if isTerminal(a.stdin) {
		a.notef("reading %s from the terminal; end with Ctrl-D", what)
		return a.stdin
	}
	return &watchedReader{Reader: a.stdin, stalled: func() { a.notef("waiting for standard input to end") }}
}

// A watchedReader reports the first Read that takes long.
type watchedReader struct {
	io.Reader
	stalled func()
}

func (w *watchedReader) Read(p []byte) (int, error) {
	if w.stalled != nil {
		timer := time.AfterFunc(patience, w.stalled)
		defer func() {
			if !timer.Stop() {
				w.stalled = nil
			}
		}()
	}
	return w.Reader.Read(p)
}

// fromSpool runs "$3"... on the file $1, which is gone once it is open. $2 is unused.
const fromSpool = `exec <"$LULLWAKE_WORKSPACE/$1" && rm -f "$LULLWAKE_WORKSPACE/$1"; shift 2; exec "$@"`

// giveTo puts the input in the request or, when it is large, in a file that the request then reads.
func (in input) giveTo(ctx context.Context, s session, o *execOptions, interrupts <-chan os.Signal) error {
	if in.rest == nil {
		o.request.StdinBase64 = in.head
		return nil
	}
	spooling, cancel := context.WithCancel(ctx)
	defer cancel()
	spooled := inBackground(func() (string, error) { return in.spool(spooling, s, o.id, o.profile) })
	select {
	case r := <-spooled:
		// With the checksum in the command, other input under the same id is other work.
		wrapper := []string{"sh", "-c", fromSpool, "sh", spoolName(o.id), r.value}
		o.request.Command = events.Command{Argv: append(wrapper, o.request.Command.Args()...)}
		return r.err
	case <-interrupts:
		cancel()
		<-spooled // It has removed its part of the upload, or left a write in the queue.
		sendBriefly(ctx, s, &events.FileRemove{Path: spoolName(o.id)})
		return exitCode(exitCancelled)
	}
}

func (in input) spool(ctx context.Context, s session, id, profile string) (checksum string, err error) {
	if profile != "" {
		// The write would open the session with the default profile.
		wake, err := newEvent(uuid.NewString(), profile, &events.SessionWake{})
		if err != nil {
			return "", err
		}
		work, err := s.Send(ctx, wake)
		if err != nil {
			return "", err
		}
		result, err := work.Wait(ctx)
		if err == nil {
			err = result.Err()
		}
		if err != nil {
			return "", err
		}
	}
	sum := sha256.New()
	content := io.TeeReader(io.MultiReader(bytes.NewReader(in.head), readUntilDone(ctx, in.rest)), sum)
	if err := s.WriteFile(ctx, events.FileWrite{Path: spoolName(id), Mode: new(events.Mode(0o600))}, content); err != nil {
		return "", fmt.Errorf("send standard input: %w", err)
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// spoolName is in the workspace, which a suspend between the write and the command leaves alone.
func spoolName(id string) string {
	sum := sha256.Sum256([]byte(id))
	return ".lullwake-stdin-" + hex.EncodeToString(sum[:8])
}
