package store

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/lullwake/lullwake/internal/session/spares"
)

// stockPrefix begins the key of a stock. Like the installation's, that is a single token among the tickets.
const stockPrefix = "spares/"

// Stock reads the spares of a tenant's profile, which are none for a new key.
func (s *Store) Stock(ctx context.Context, key spares.Key) (*spares.Stock, error) {
	stock := &spares.Stock{}
	return stock, s.load(ctx, tickets, stockPrefix+key.String(), stock)
}

// EditStock saves what edit changes, by compare-and-set. It calls edit again after each conflict.
func (s *Store) EditStock(ctx context.Context, key spares.Key, edit func(*spares.Stock)) (*spares.Stock, error) {
	// A burst of sessions would otherwise conflict with each other, again and again.
	turn, _ := s.stockTurns.LoadOrStore(key, new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	for {
		stock, err := s.Stock(ctx, key)
		if err != nil {
			return nil, err
		}
		before := *stock
		before.Spares = slices.Clone(stock.Spares)
		if edit(stock); reflect.DeepEqual(*stock, before) {
			return stock, nil
		}
		if err := s.save(ctx, tickets, stockPrefix+key.String(), stock); !errors.Is(err, ErrConflict) {
			return stock, err
		}
	}
}

// DeleteStock removes that very revision of a stock, and never a later one.
func (s *Store) DeleteStock(ctx context.Context, stock *spares.Stock) error {
	stream, err := s.stream(ctx, tickets.stream())
	if err != nil || stock.Revision == 0 {
		return err
	}
	if err := stream.DeleteMsg(undated{ctx}, stock.Revision); err != nil {
		return fmt.Errorf("delete a stock of spares: %w", err)
	}
	return nil
}

// Stocks returns the keys of those that are stored.
func (s *Store) Stocks(ctx context.Context) (keys []spares.Key, err error) {
	counts, err := s.counts(ctx, tickets.stream(), tickets.subject("*"))
	for subject := range counts {
		if name, ok := strings.CutPrefix(subject, tickets.subject(stockPrefix)); ok {
			tenant, profile, _ := strings.Cut(name, "/")
			keys = append(keys, spares.Key{Tenant: tenant, Profile: profile})
		}
	}
	return keys, err
}
