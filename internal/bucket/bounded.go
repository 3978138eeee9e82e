package bucket

import (
	"context"
	"fmt"
	"iter"
	"time"
)

const (
	defaultPatience = 15 * time.Second
	// bytesPerPatience earn a call its time over again: by default, half a MiB each second.
	bytesPerPatience = 8 << 20
)

// Error is any failure of a store.
type Error struct {
	Store, Action string
	Cause         error
}

func (e *Error) Error() string {
	return fmt.Sprintf("the snapshot store %s cannot %s: %v", e.Store, e.Action, e.Cause)
}

func (e *Error) Unwrap() error { return e.Cause }

// bounded limits the time of each call, and names the store in each error.
type bounded struct {
	Bucket
	patience time.Duration
}

// within does not wait for a call that outlasts its time, since a hung disk ignores contexts.
func within[T any](ctx context.Context, b *bounded, action string, size int64, call func(context.Context) (T, error)) (none T, _ error) {
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	limit := b.patience * time.Duration(1+size/bytesPerPatience)
	timed, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call(timed)
		done <- err
	}()
	var err error
	select {
	case err = <-done:
		if err == nil {
			return value, nil
		}
	case <-timed.Done():
	}
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	if timed.Err() != nil {
		err = fmt.Errorf("%w within %s", ErrNoAnswer, limit)
	}
	return none, &Error{Store: b.String(), Action: action, Cause: err}
}

func (b *bounded) Put(ctx context.Context, key string, data []byte) error {
	_, err := within(ctx, b, "write "+key, int64(len(data)), func(ctx context.Context) (any, error) {
		return nil, b.Bucket.Put(ctx, key, data)
	})
	return err
}

func (b *bounded) Get(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	return within(ctx, b, "read "+key, length, func(ctx context.Context) ([]byte, error) {
		return b.Bucket.Get(ctx, key, offset, length)
	})
}

func (b *bounded) Delete(ctx context.Context, key string) error {
	_, err := within(ctx, b, "delete "+key, 0, func(ctx context.Context) (any, error) { return nil, b.Bucket.Delete(ctx, key) })
	return err
}

// List bounds each step, and not the whole, nor what the caller does in between.
func (b *bounded) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	type step struct {
		object Object
		err    error
	}
	return func(yield func(Object, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		steps := make(chan step, 256)
		go func() {
			for object, err := range b.Bucket.List(ctx, prefix) {
				select {
				case steps <- step{object, err}:
				case <-ctx.Done():
					return
				}
			}
			// A listing that was cut short must not pass for a whole one.
			if ctx.Err() == nil {
				close(steps)
			}
		}()
		for {
			object, err := within(ctx, b, "list its objects", 0, func(ctx context.Context) (*Object, error) {
				select {
				case next, more := <-steps:
					if !more {
						return nil, nil
					}
					return &next.object, next.err
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			})
			if err != nil {
				yield(Object{}, err)
			}
			if object == nil || !yield(*object, nil) {
				return
			}
		}
	}
}
