// Package chunks keeps the chunks of snapshots in memory, for tests.
package chunks

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// Store is a [snapshot.Sink] and a [snapshot.Source]. It is safe for concurrent use.
type Store struct {
	mu           sync.Mutex
	chunks       map[snapshot.ID][]byte
	put, fetched int
}

// New returns an empty store.
func New() *Store { return &Store{chunks: map[snapshot.ID][]byte{}} }

func (s *Store) Missing(_ context.Context, ids []snapshot.ID) (missing []bool, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ids {
		missing = append(missing, s.chunks[id] == nil)
	}
	return missing, nil
}

func (s *Store) Put(_ context.Context, c snapshot.Chunk) error {
	_, err := snapshot.Decode(nil, c.ID, c.Encoded)
	if err == nil {
		s.Set(c.ID, c.Encoded)
	}
	return err
}

// Set stores any bytes as a chunk, or with nil loses it.
func (s *Store) Set(id snapshot.ID, encoded []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chunks[id], s.put = slices.Clone(encoded), s.put+len(encoded)
}

// Add stores a chunk with that content.
func (s *Store) Add(content []byte) snapshot.ID {
	s.Set(snapshot.Sum(content), snapshot.Encode(nil, content))
	return snapshot.Sum(content)
}

// Finish checks that the store has all that root needs.
func (s *Store) Finish(ctx context.Context, root snapshot.ID) error {
	_, err := snapshot.Walk(ctx, s, root, func(id snapshot.ID, _ int) error {
		_, err := s.get(id, 0)
		return err
	})
	return err
}

func (s *Store) Fetch(_ context.Context, ids []snapshot.ID, deliver func([]byte) error) error {
	for _, id := range ids {
		encoded, err := s.get(id, 1)
		if err != nil {
			return err
		}
		if err := deliver(encoded); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) get(id snapshot.ID, times int) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.chunks[id] == nil {
		return nil, fmt.Errorf("%w: %s", snapshot.ErrMissing, id)
	}
	s.fetched += times * len(s.chunks[id])
	return s.chunks[id], nil
}

// Traffic returns the bytes that have been put and fetched since the last call.
func (s *Store) Traffic() (put, fetched int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	put, fetched, s.put, s.fetched = s.put, s.fetched, 0, 0
	return put, fetched
}
