package service

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// renewalLag is how long a renewed file may go unnoticed.
const renewalLag = 5 * time.Second

// renewed is a value from files that may be replaced at any time, and not all at once.
type renewed[T any] struct {
	name string
	read func() (T, error)

	mu     sync.Mutex
	value  T
	readAt time.Time
}

// follow reads the first value.
func (r *renewed[T]) follow(name string, read func() (T, error)) (err error) {
	r.name, r.read, r.readAt = name, read, time.Now()
	r.value, err = read()
	return err
}

// current returns the latest value that could be read.
func (r *renewed[T]) current(ctx context.Context) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.readAt) > renewalLag {
		r.readAt = time.Now()
		if value, err := r.read(); err != nil {
			zerolog.Ctx(ctx).Error().Err(err).Msg("keeping the last good " + r.name)
		} else {
			r.value = value
		}
	}
	return r.value
}
