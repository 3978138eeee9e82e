package e2b

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
)

const (
	// signersTable is the second token of a row's key, between the tenant and the session.
	signersTable = ".signers."
	// sweepEvery is also the least that a row is kept, which gives its session time to appear.
	sweepEvery  = 5 * time.Minute
	maxUnasked  = 6 * time.Hour
	askedAtOnce = 16
)

// Signers has the passes that were given out. A signed URL names no sandbox, so the only way to
// tell whose it is, is to try its signature with each of their tokens.
type Signers struct {
	table     store.Table
	authority *auth.Authority
	status    func(context.Context, events.Address) (events.Status, error)

	// reading is the lock of through, which is the last revision that has been read.
	reading chan struct{}
	through uint64

	mu    sync.Mutex
	known map[string]*signer
}

type signerRow struct {
	Grant   string    `json:"grant"`
	Expires time.Time `json:"expires,omitzero"`
}

type signer struct {
	signerRow
	row     store.Row
	address events.Address
	// seenAt is when this replica read it, and askedAt when it last found its session open.
	seenAt, askedAt time.Time
	// tokens, which the lock guards, are nil until the session has been found.
	tokens []string
}

// NewSigners returns the index that a table holds. The caller runs [Signers.Sweep].
func NewSigners(table store.Table, authority *auth.Authority, status func(context.Context, events.Address) (events.Status, error)) *Signers {
	return &Signers{table: table, authority: authority, status: status, reading: make(chan struct{}, 1), known: map[string]*signer{}}
}

// Enrol stores a pass for a grant that has been narrowed to a session.
func (s *Signers) Enrol(ctx context.Context, grant auth.Grant) (Pass, error) {
	sealed, err := s.authority.Seal(grantPurpose, grant)
	if err != nil {
		return Pass{}, err
	}
	row := store.Row{Key: grant.Tenant + signersTable + grant.Session + "." + digest(sealed)[:16]}
	if row.Data, err = json.Marshal(signerRow{sealed, grant.Expires}); err != nil {
		return Pass{}, err
	}
	// A row that is there is written again, since it may be from an earlier life of the session.
	for _, err = s.table.Put(ctx, row); errors.Is(err, store.ErrConflict); {
		var last store.Row
		if last, err = s.table.Last(ctx, row.Key); err == nil {
			row.Revision = last.Revision
			_, err = s.table.Put(ctx, row)
		}
	}
	return Pass{s.authority, sealed}, unavailable(err)
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", client.ErrUnavailable, err)
}

// Find returns the envdAccessToken that fits, or "".
func (s *Signers) Find(ctx context.Context, fits func(token string) bool) (string, error) {
	if token := s.search(fits); token != "" {
		return token, nil
	}
	if err := s.read(ctx, true); err != nil {
		return "", unavailable(err)
	}
	return s.search(fits), nil
}

func (s *Signers) search(fits func(token string) bool) string {
	var tokens []string
	s.mu.Lock()
	for _, signer := range s.known {
		tokens = append(tokens, signer.tokens...)
	}
	s.mu.Unlock()
	if i := slices.IndexFunc(tokens, fits); i >= 0 {
		return tokens[i]
	}
	return ""
}

func (s *Signers) all() []*signer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.known))
}

// read takes in the new rows, and with resolve gives every row its tokens.
func (s *Signers) read(ctx context.Context, resolve bool) error {
	select {
	case s.reading <- struct{}{}:
		defer func() { <-s.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		row, err := s.table.Next(ctx, "*"+signersTable+"*.*", s.through)
		if err != nil {
			return err
		}
		if row.Revision == 0 {
			break
		}
		key := strings.Split(row.Key, ".")
		next := &signer{row: row, address: events.Address{Tenant: key[0], Session: key[2]}, seenAt: time.Now()}
		if s.through = row.Revision; json.Unmarshal(row.Data, &next.signerRow) == nil {
			s.mu.Lock()
			s.known[row.Key] = next
			s.mu.Unlock()
		}
	}
	var asking errgroup.Group
	asking.SetLimit(askedAtOnce)
	for _, signer := range s.all() {
		if resolve && signer.tokens == nil {
			asking.Go(func() error { return s.resolve(ctx, signer) })
		}
	}
	return asking.Wait()
}

func (s *Signers) resolve(ctx context.Context, signer *signer) error {
	status, err := s.status(ctx, signer.address)
	if errors.Is(err, client.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	signer.tokens = Pass{s.authority, signer.Grant}.tokens(accessUse, status.OpenedAt)
	return nil
}

// Sweep deletes the passes that are of no more use, until ctx ends.
func (s *Signers) Sweep(ctx context.Context) {
	for await.Sleep(ctx, sweepEvery) {
		if err := s.sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot sweep the index of E2B's signed URLs; retrying later")
		}
	}
}

func (s *Signers) sweep(ctx context.Context, now time.Time) error {
	if err := s.read(ctx, false); err != nil {
		return err
	}
	for _, signer := range s.all() {
		// The longer that a session has lasted, the less often it is asked about.
		if age := now.Sub(signer.seenAt); age < sweepEvery || now.Sub(signer.askedAt) < min(age/4, maxUnasked) {
			continue
		}
		status, err := s.status(ctx, signer.address)
		if err != nil && !errors.Is(err, client.ErrNotFound) {
			return err
		}
		if err == nil && !status.State.Ends() && (signer.Expires.IsZero() || now.Before(signer.Expires)) {
			signer.askedAt = now
			continue
		}
		if err := s.table.Delete(ctx, signer.row); err != nil {
			return err
		}
		s.mu.Lock()
		if s.known[signer.row.Key] == signer {
			delete(s.known, signer.row.Key)
		}
		s.mu.Unlock()
	}
	return nil
}
