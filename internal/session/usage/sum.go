package usage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// maxRows bounds the memory that an answer takes.
const maxRows = 250_000

// ErrTooManyRows means that a query has to be narrowed.
var ErrTooManyRows = fmt.Errorf("the answer would have over %d rows; ask for a shorter period, longer steps, or by label", maxRows)

// Sum adds up the answer to a query. It must be given the records before the days are read: what is
// filed in between is then in both, and counts once.
type Sum struct {
	query   events.UsageQuery
	unfiled map[Key][]Day
	rows    map[group]*amounts
	total   amounts
}

type group struct {
	session, label, value string
	start                 int64
}

// amounts are in the order of [Tally.series].
type amounts [measures]int64

func (a amounts) shown() events.Amounts {
	return events.Amounts{AwakeSeconds: float64(a[0]) / 1000, DozingSeconds: float64(a[1]) / 1000, Commands: a[2], StoredBytes: a[3]}
}

// NewSum takes a query that is complete.
func NewSum(query events.UsageQuery) *Sum {
	return &Sum{query: query, unfiled: map[Key][]Day{}, rows: map[group]*amounts{}}
}

// Unfiled takes what a session's record holds.
func (s *Sum) Unfiled(session string, labels map[string]string, tallies []Tally) {
	for _, tally := range tallies {
		for _, day := range tally.Days(labels) {
			key := day.Key(session)
			s.unfiled[key] = append(s.unfiled[key], day)
		}
	}
}

// Filed takes a stored day, which it must be given only once.
func (s *Sum) Filed(key Key, day Day) error {
	if parts := s.unfiled[key]; parts != nil {
		s.unfiled[key] = slices.DeleteFunc(parts, day.Has)
	}
	return s.add(key.Session, day)
}

func (s *Sum) add(session string, day Day) error {
	q := s.query
	if q.Session != "" && session != q.Session || !events.HasLabels(day.Labels, q.Labels) {
		return nil
	}
	from, to, groups := q.From.UnixMilli(), q.To.UnixMilli(), s.groups(session, day.Labels)
	for i, series := range day.series() {
		series.split(from, to, cmp.Or(time.Duration(q.Step).Milliseconds(), to-from), func(start int64, part Span) {
			s.total[i] += part.Amount
			for _, g := range groups {
				if g.start = start; s.rows[g] == nil {
					s.rows[g] = new(amounts)
				}
				s.rows[g][i] += part.Amount
			}
		})
	}
	if len(s.rows) > maxRows {
		return ErrTooManyRows
	}
	return nil
}

func (s *Sum) groups(session string, labels map[string]string) (groups []group) {
	if s.query.By == events.BySession {
		return []group{{session: session}}
	}
	for name, value := range labels {
		if only, named := strings.CutPrefix(s.query.By, events.ByLabel+":"); s.query.By == events.ByLabel || named && name == only {
			groups = append(groups, group{label: name, value: value})
		}
	}
	if len(groups) == 0 {
		return []group{{}}
	}
	return groups
}

// Answer ends the sum.
func (s *Sum) Answer() (events.Usage, error) {
	for key, parts := range s.unfiled {
		for _, day := range parts {
			if err := s.add(key.Session, day); err != nil {
				return events.Usage{}, err
			}
		}
	}
	q := s.query
	answer := events.Usage{From: q.From, To: q.To, By: q.By, Step: q.Step, Total: s.total.shown(), Rows: make([]events.UsageRow, 0, len(s.rows))}
	for g, used := range s.rows {
		row := events.UsageRow{Session: g.session, Label: g.label, Value: g.value, Amounts: used.shown()}
		if q.Step > 0 {
			row.Start = time.UnixMilli(g.start).UTC()
		}
		answer.Rows = append(answer.Rows, row)
	}
	slices.SortFunc(answer.Rows, events.UsageRow.Compare)
	return answer, nil
}
