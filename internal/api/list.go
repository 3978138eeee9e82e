package api

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/lullwake/lullwake/pkg/events"
)

// The orders of a list. All but the first go by when sessions were opened.
const (
	ByName      = "name"
	OldestFirst = "oldest"
	NewestFirst = "newest"
)

// maxSearch is more than any name or label can hold.
const maxSearch = 1024

// ListRequest asks for a page of a tenant's sessions.
type ListRequest struct {
	// After is the Next of the page before, or the [ListRequest.Place] of any session.
	After string `json:"after,omitempty"`
	Limit int    `json:"limit,omitempty"`
	// Order is [ByName] if it is empty.
	Order string `json:"order,omitempty"`
	// States, if any, are the states to list. Labels must all match.
	States  []events.State    `json:"states,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Profile string            `json:"profile,omitempty"`
	// Prefix starts the name. Search is part of the name, the profile or a label's name=value, in any case.
	Prefix      string    `json:"prefix,omitempty"`
	Search      string    `json:"search,omitempty"`
	OpenedAfter time.Time `json:"openedAfter,omitzero"`
}

// ListPage is one page of sessions. It may be short, or empty, and still have a Next.
type ListPage struct {
	Sessions []events.Status `json:"sessions"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// Totals counts a tenant's sessions in each state that has any.
type Totals = map[events.State]int

// Check says what is wrong with a request.
func (r ListRequest) Check() error {
	if !slices.Contains([]string{"", ByName, OldestFirst, NewestFirst}, r.Order) {
		return fmt.Errorf("order must be %s, %s or %s, not %.40q", ByName, OldestFirst, NewestFirst, r.Order)
	}
	for _, state := range r.States {
		if !slices.Contains(events.States(), state) {
			return fmt.Errorf("unknown state %.40q; the states are %v", state, events.States())
		}
	}
	if len(r.Search) > maxSearch || strings.ContainsFunc(r.Search, unicode.IsControl) {
		return fmt.Errorf("search must be at most %d bytes, without control characters", maxSearch)
	}
	if !r.OpenedAfter.IsZero() && !time.Unix(0, r.OpenedAfter.UnixNano()).Equal(r.OpenedAfter) {
		return errors.New("openedAfter must be between the years 1678 and 2262")
	}
	_, _, err := r.Start()
	return err
}

// ByTime reports whether the order is by when sessions were opened.
func (r ListRequest) ByTime() bool { return r.Order == OldestFirst || r.Order == NewestFirst }

// Place is the After that goes on behind a session, which was opened at so many nanoseconds of Unix time.
func (r ListRequest) Place(session string, opened int64) string {
	if r.ByTime() {
		return fmt.Sprintf("%d.%s", opened, session)
	}
	return session
}

// Start takes After apart.
func (r ListRequest) Start() (session string, opened int64, err error) {
	if !r.ByTime() || r.After == "" {
		return r.After, 0, nil
	}
	digits, session, _ := strings.Cut(r.After, ".")
	if opened, err = strconv.ParseInt(digits, 10, 64); err != nil || session == "" {
		return "", 0, fmt.Errorf("after must be the next of a page in the same order, not %.100q", r.After)
	}
	return session, opened, nil
}

// Matches reports whether a session is among those asked for, on this page or a later one.
func (r ListRequest) Matches(s events.Status) bool {
	return r.reaches(s) && events.HasLabels(s.Labels, r.Labels) && (len(r.States) == 0 || slices.Contains(r.States, s.State)) &&
		(r.Profile == "" || s.Profile == r.Profile) && strings.HasPrefix(s.Session, r.Prefix) &&
		(r.OpenedAfter.IsZero() || s.OpenedAt.After(r.OpenedAfter)) && (r.Search == "" || r.finds(s))
}

func (r ListRequest) reaches(s events.Status) bool {
	session, opened, _ := r.Start()
	switch at := s.OpenedAt.UnixNano(); {
	case r.After == "":
		return true
	case r.Order == NewestFirst:
		return at < opened || at == opened && s.Session < session
	case r.Order == OldestFirst && at != opened:
		return at > opened
	}
	return s.Session > session
}

func (r ListRequest) finds(s events.Status) bool {
	return slices.ContainsFunc(append(Pairs(s.Labels), s.Session, s.Profile), func(text string) bool {
		return strings.Contains(strings.ToLower(text), strings.ToLower(r.Search))
	})
}

// Pairs returns each label as name=value, in no order.
func Pairs(labels map[string]string) (pairs []string) {
	for name, value := range labels {
		pairs = append(pairs, name+"="+value)
	}
	return pairs
}
