package store

import (
	"context"
	"time"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// Links are the lasting links to one session's ports. They are in the bucket of records, so that a
// backup has both at the same instant. None of it is enough to open one.
type Links struct {
	record.Stamp
	// OpenedAt is that of the session that they were made for, and not of a later one of its name.
	OpenedAt time.Time `json:"openedAt"`
	Links    []Link    `json:"links"`
}

// Link describes a lasting link.
type Link struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Port      int       `json:"port"`
	CreatedAt time.Time `json:"createdAt"`
	// ExpiresAt is zero if it lasts as long as its session.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

func linksKey(address events.Address) string { return address.Tenant + ".links." + address.Session }

// Links reads a session's links, which are blank if it has never had one.
func (s *Store) Links(ctx context.Context, address events.Address) (*Links, error) {
	links := &Links{}
	return links, s.load(ctx, records, linksKey(address), links)
}

// SaveLinks fails with [ErrConflict] if the links have changed since they were read.
func (s *Store) SaveLinks(ctx context.Context, address events.Address, links *Links) error {
	return s.save(ctx, records, linksKey(address), links)
}

// ForgetLinks deletes the links of a session that has closed, and never those of a later one.
func (s *Store) ForgetLinks(ctx context.Context, address events.Address) error {
	links := &Links{}
	return s.forgetRow(ctx, address, linksKey(address), links, func(open *record.Record) bool { return open.OpenedAt.Equal(links.OpenedAt) })
}
