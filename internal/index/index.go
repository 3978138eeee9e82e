// Package index keeps named rows in memory, in order, so that a page of those that match is found
// without a look at the rest. It does no I/O.
package index

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/btree"
)

// Place is where a row stands in either order.
type Place struct {
	Name string
	At   int64
}

// Row is what an index knows of one name.
type Row[V any] struct {
	Place
	// Group is one of a few, such as a state. A query may ask for several.
	Group string
	Value V
}

// Index is not safe for a change beside any other use.
type Index[V any] struct {
	rows   map[string]*row[V]
	terms  words
	groups words
	// Each has a posting for each term of each row, by term, by group and then in its own order.
	byName, byTime *btree.BTreeG[posting[V]]
}

type row[V any] struct {
	Place
	group *word
	// terms begin with the empty one, which all rows have.
	terms []*word
	value V
}

type posting[V any] struct {
	term *word
	*row[V]
}

// New returns an empty index.
func New[V any]() *Index[V] {
	tree := func(order func(a, b Place) int) *btree.BTreeG[posting[V]] {
		return btree.NewBTreeGOptions(func(a, b posting[V]) bool {
			if a.term != b.term {
				return a.term.text < b.term.text
			}
			if a.group != b.group {
				return a.group.text < b.group.text
			}
			return order(a.Place, b.Place) < 0
		}, btree.Options{NoLocks: true})
	}
	return &Index[V]{rows: map[string]*row[V]{}, terms: words{}, groups: words{}, byName: tree(byName), byTime: tree(byTime)}
}

func byName(a, b Place) int { return strings.Compare(a.Name, b.Name) }

func byTime(a, b Place) int {
	if a.At != b.At {
		return cmp.Compare(a.At, b.At)
	}
	return byName(a, b)
}

// Put adds a row, or replaces the one of its name. The terms must differ from each other, and from "".
func (x *Index[V]) Put(r Row[V], terms ...string) {
	slices.Sort(terms)
	if old := x.rows[r.Name]; old != nil && old.At == r.At && old.group.text == r.Group &&
		slices.EqualFunc(old.terms[1:], terms, func(w *word, text string) bool { return w.text == text }) {
		old.value = r.Value
		return
	}
	x.Delete(r.Name)
	added := &row[V]{Place: Place{strings.Clone(r.Name), r.At}, group: x.groups.take(r.Group), terms: make([]*word, 1+len(terms)), value: r.Value}
	x.rows[added.Name] = added
	for i, text := range slices.Concat([]string{""}, terms) {
		added.terms[i] = x.terms.take(text)
		x.byName.Set(posting[V]{added.terms[i], added})
		x.byTime.Set(posting[V]{added.terms[i], added})
	}
}

// Delete removes the row of a name, if there is one.
func (x *Index[V]) Delete(name string) {
	r := x.rows[name]
	if r == nil {
		return
	}
	for _, term := range r.terms {
		x.byName.Delete(posting[V]{term, r})
		x.byTime.Delete(posting[V]{term, r})
		x.terms.release(term)
	}
	x.groups.release(r.group)
	delete(x.rows, name)
}

// Get returns the value of a name, or the zero value.
func (x *Index[V]) Get(name string) (value V) {
	if r := x.rows[name]; r != nil {
		value = r.value
	}
	return value
}

// Counts returns how many rows each group has.
func (x *Index[V]) Counts() map[string]int {
	counts := map[string]int{}
	for text, group := range x.groups {
		counts[text] = group.rows
	}
	return counts
}

// word is a text that rows share, for as long as any has it.
type word struct {
	text string
	rows int
}

type words map[string]*word

func (all words) take(text string) *word {
	w := all[text]
	if w == nil {
		w = &word{text: text}
		all[text] = w
	}
	w.rows++
	return w
}

func (all words) release(w *word) {
	if w.rows--; w.rows == 0 {
		delete(all, w.text)
	}
}
