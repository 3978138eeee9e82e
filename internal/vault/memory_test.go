package vault

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/store"
)

// A gate decides when a call takes effect, and whether it is answered. Effects run one at a time.
type gate func(ctx context.Context, call string, effect func()) error

func openGate() gate {
	var mu sync.Mutex
	return func(_ context.Context, _ string, effect func()) error {
		mu.Lock()
		defer mu.Unlock()
		effect()
		return nil
	}
}

// answered returns an effect's value only if the call was answered, since the effect may yet come.
func answered[T any](ctx context.Context, pass gate, call string, effect func() (T, error)) (none T, _ error) {
	var value T
	var refusal error
	if err := pass(ctx, call, func() { value, refusal = effect() }); err != nil {
		return none, err
	}
	return value, refusal
}

type rows struct {
	byKey map[string]store.Row
	last  uint64
}

func (r rows) clone() rows { return rows{maps.Clone(r.byKey), r.last} }

func (r rows) matching(filter string) (found []store.Row) {
	wanted := strings.Split(filter, ".")
	for key, row := range r.byKey {
		tokens := strings.Split(key, ".")
		if last := len(wanted) - 1; wanted[last] == ">" && len(tokens) > last {
			tokens = append(tokens[:last], ">")
		}
		if slices.EqualFunc(wanted, tokens, func(want, token string) bool { return want == "*" || want == token }) {
			found = append(found, row)
		}
	}
	slices.SortFunc(found, func(a, b store.Row) int { return int(a.Revision) - int(b.Revision) })
	return found
}

type memoryTable struct {
	*rows
	pass gate
}

func (m memoryTable) Last(ctx context.Context, filter string) (store.Row, error) {
	return answered(ctx, m.pass, "nats last "+filter, func() (last store.Row, _ error) {
		if !strings.Contains(filter, "*") {
			return m.byKey[filter], nil
		}
		for _, row := range m.matching(filter) {
			last = row
		}
		return last, nil
	})
}

func (m memoryTable) Next(ctx context.Context, filter string, after uint64) (store.Row, error) {
	return answered(ctx, m.pass, "nats next "+filter, func() (store.Row, error) {
		for _, row := range m.matching(filter) {
			if row.Revision > after {
				return row, nil
			}
		}
		return store.Row{}, nil
	})
}

func (m memoryTable) Keys(ctx context.Context, filter string) ([]string, error) {
	return answered(ctx, m.pass, "nats keys "+filter, func() (keys []string, _ error) {
		for _, row := range m.matching(filter) {
			keys = append(keys, row.Key)
		}
		return keys, nil
	})
}

func (m memoryTable) Put(ctx context.Context, row store.Row) (uint64, error) {
	return answered(ctx, m.pass, "nats put "+row.Key, func() (uint64, error) {
		if m.byKey[row.Key].Revision != row.Revision {
			return 0, store.ErrConflict
		}
		m.last++
		m.byKey[row.Key] = store.Row{Key: row.Key, Revision: m.last, Data: row.Data}
		return m.last, nil
	})
}

func (m memoryTable) Delete(ctx context.Context, row store.Row) error {
	return m.pass(ctx, "nats delete "+row.Key, func() {
		if m.byKey[row.Key].Revision <= row.Revision {
			delete(m.byKey, row.Key)
		}
	})
}

type object struct {
	data     []byte
	modified time.Time
}

type memoryBucket struct {
	objects  map[string]object
	pass     gate
	pageSize int
}

func (memoryBucket) String() string { return "memory" }

func (m memoryBucket) Put(ctx context.Context, key string, data []byte) error {
	return m.pass(ctx, "bucket put "+key, func() { m.objects[key] = object{data, time.Now()} })
}

func (m memoryBucket) Get(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	return answered(ctx, m.pass, "bucket get "+key, func() ([]byte, error) {
		o, found := m.objects[key]
		if !found {
			return nil, bucket.ErrNotFound
		}
		size := int64(len(o.data))
		return o.data[min(offset, size):min(offset+length, size)], nil
	})
}

func (m memoryBucket) Delete(ctx context.Context, key string) error {
	return m.pass(ctx, "bucket delete "+key, func() { delete(m.objects, key) })
}

// List has pages, between which the objects may change.
func (m memoryBucket) List(ctx context.Context, prefix string) iter.Seq2[bucket.Object, error] {
	return func(yield func(bucket.Object, error) bool) {
		for after := ""; ; {
			page, err := answered(ctx, m.pass, "bucket list "+prefix, func() (page []bucket.Object, _ error) {
				for _, key := range slices.Sorted(maps.Keys(m.objects)) {
					if o := m.objects[key]; key > after && strings.HasPrefix(key, prefix) && len(page) < m.pageSize {
						page = append(page, bucket.Object{Key: key, Size: int64(len(o.data)), Modified: o.modified})
					}
				}
				return page, nil
			})
			if err != nil {
				yield(bucket.Object{}, err)
			}
			for _, o := range page {
				if after = o.Key; !yield(o, nil) {
					return
				}
			}
			if len(page) < m.pageSize {
				return
			}
		}
	}
}
