package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// surviveBrokenPipe makes a write to a closed standard output fail with EPIPE instead of killing
// the program, for commands that have something to tidy up. Unlike an ignored signal, this is
// not passed on to child processes.
func surviveBrokenPipe() (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGPIPE)
	return func() { signal.Stop(signals) }
}

// readUntilDone makes a Read that waits on a pipe or a terminal end with ctx.
func readUntilDone(ctx context.Context, source io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, source)
		w.CloseWithError(err)
	}()
	return r
}

type outcome[T any] struct {
	value T
	err   error
}

// inBackground runs a call that may block on a pipe, where no context can reach it.
func inBackground[T any](call func() (T, error)) <-chan outcome[T] {
	done := make(chan outcome[T], 1)
	go func() {
		value, err := call()
		done <- outcome[T]{value, err}
	}()
	return done
}
