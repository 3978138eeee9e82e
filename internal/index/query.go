package index

import (
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/btree"
)

// Query picks rows. The zero value picks all, by name.
type Query struct {
	// A row must be in one of the Groups, if there are any, and have all the Terms.
	Groups, Terms []string
	// Prefix starts its name. Search, which is in lower case, is part of its name or of a term.
	Prefix, Search string
	// Later, unless it is zero, is a time that the row's comes after.
	Later int64
	// ByTime is the other order, and Backwards its reverse.
	ByTime, Backwards bool
	// After, unless it is zero, is the place to go on from.
	After Place
}

// Find yields the rows that match, in order.
//
// It seeks by the groups, the rarest term and the bounds that are in the query's order. Only the rest
// of the query can make it look at a row in vain.
func (x *Index[V]) Find(q Query) iter.Seq[Row[V]] {
	return func(yield func(Row[V]) bool) {
		terms := x.rarestFirst(q.Terms)
		if terms == nil {
			return
		}
		var walks []*walk[V]
		for text, group := range x.groups {
			if len(q.Groups) > 0 && !slices.Contains(q.Groups, text) {
				continue
			}
			if w := x.seek(&q, terms[0], group); w.at != nil {
				walks = append(walks, w)
			}
		}
		for len(walks) > 0 {
			w := slices.MinFunc(walks, func(a, b *walk[V]) int { return q.compare(a.at.Place, b.at.Place) })
			if r := w.at; r.matches(&q, terms[1:]) && !yield(Row[V]{r.Place, r.group.text, r.value}) {
				return
			}
			if w.step(); w.at == nil {
				walks = slices.DeleteFunc(walks, func(other *walk[V]) bool { return other == w })
			}
		}
	}
}

// rarestFirst adds the term that all rows have, and returns nil if there is one that none has.
func (x *Index[V]) rarestFirst(texts []string) (terms []*word) {
	for _, text := range slices.Concat(texts, []string{""}) {
		if x.terms[text] == nil {
			return nil
		}
		terms = append(terms, x.terms[text])
	}
	slices.SortFunc(terms, func(a, b *word) int { return a.rows - b.rows })
	return terms
}

func (q *Query) compare(a, b Place) int {
	switch {
	case !q.ByTime:
		return byName(a, b)
	case q.Backwards:
		return byTime(b, a)
	}
	return byTime(a, b)
}

// start is a place that no match comes before.
func (q *Query) start() Place {
	first := Place{At: math.MinInt64}
	switch {
	case !q.ByTime:
		first.Name = q.Prefix
	case q.Backwards:
		first.At = math.MaxInt64
	case q.Later != 0:
		first.At = q.Later
	}
	if q.After != (Place{}) && q.compare(q.After, first) > 0 {
		return q.After
	}
	return first
}

// ended reports whether no match comes from a place on, which is not before the start.
func (q *Query) ended(p Place) bool {
	if q.ByTime {
		return q.Backwards && q.Later != 0 && p.At <= q.Later
	}
	return !strings.HasPrefix(p.Name, q.Prefix)
}

func (r *row[V]) matches(q *Query, terms []*word) bool {
	found := func(text string) bool { return strings.Contains(strings.ToLower(text), q.Search) }
	return strings.HasPrefix(r.Name, q.Prefix) && (q.Later == 0 || r.At > q.Later) &&
		(q.After == Place{} || q.compare(r.Place, q.After) > 0) &&
		!slices.ContainsFunc(terms, func(term *word) bool { return !slices.Contains(r.terms, term) }) &&
		(q.Search == "" || found(r.Name) || slices.ContainsFunc(r.terms, func(term *word) bool { return found(term.text) }))
}

// walk goes through the rows that have one term and are in one group.
type walk[V any] struct {
	query       *Query
	term, group *word
	postings    btree.IterG[posting[V]]
	// at is nil at the end.
	at *row[V]
}

func (x *Index[V]) seek(q *Query, term, group *word) *walk[V] {
	tree := x.byName
	if q.ByTime {
		tree = x.byTime
	}
	w := &walk[V]{query: q, term: term, group: group, postings: tree.Iter()}
	switch found := w.postings.Seek(posting[V]{term, &row[V]{Place: q.start(), group: group}}); {
	case !q.ByTime || !q.Backwards:
		w.arrive(found)
	case found:
		w.arrive(w.postings.Prev())
	default:
		w.arrive(w.postings.Last())
	}
	return w
}

func (w *walk[V]) step() {
	if w.query.ByTime && w.query.Backwards {
		w.arrive(w.postings.Prev())
	} else {
		w.arrive(w.postings.Next())
	}
}

func (w *walk[V]) arrive(somewhere bool) {
	w.at = nil
	if p := w.postings.Item(); somewhere && p.term == w.term && p.group == w.group && !w.query.ended(p.Place) {
		w.at = p.row
	}
}
