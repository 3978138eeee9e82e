package e2b

import (
	"cmp"
	"context"
	"iter"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	defaultPageSize, maxPageSize = 100, 1000
	listTimeout                  = 30 * time.Second
)

// selection is a filter of Lullwake's, and what it leaves to be checked.
type selection struct {
	client.Filter
	annotations map[string]string
	states      []string
	template    string
}

func (s selection) has(status events.Status) bool {
	for name, wanted := range s.annotations {
		if value, ok := status.Annotations[name]; !ok || value != wanted {
			return false
		}
	}
	return (len(s.states) == 0 || slices.Contains(s.states, stateOf(status))) &&
		(s.template == "" || s.template == templateOf(status) || s.template == status.Profile)
}

func (c *Call) selection() (s selection, err error) {
	s.States, s.After, s.template = slices.DeleteFunc(events.States(), events.State.Ends), c.Query.Get("nextToken"), c.Query.Get("template")
	metadata, err := readMetadata(c.Query.Get("metadata"))
	if err != nil {
		return s, problem.BadRequest("metadata must be a query string such as user=abc&app=prod: %v", err)
	}
	s.Labels, s.annotations = splitMetadata(metadata)
	s.states = commaList(c.Query["state"])
	if slices.ContainsFunc(s.states, func(state string) bool { return state != running && state != paused }) {
		return s, problem.BadRequest("state must be %s or %s", running, paused)
	}
	switch order := c.Query.Get("order"); order {
	case "", "desc":
		s.Order = client.NewestFirst
	case "asc":
		s.Order = client.OldestFirst
	default:
		return s, problem.BadRequest("order must be asc or desc, not %.40q", order)
	}
	if text := c.Query.Get("startedAfter"); text != "" {
		since, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return s, problem.BadRequest("startedAfter must be an RFC 3339 time, not %.40q", text)
		}
		// E2B's bound is inclusive.
		s.OpenedAfter = since.Add(-time.Nanosecond)
	}
	if err := s.Check(); err != nil {
		return s, problem.BadRequest("%v", err)
	}
	return s, nil
}

// readMetadata undoes the SDKs' encoding, which escapes each key and value before it makes a query string of them.
func readMetadata(text string) (map[string]string, error) {
	pairs, err := url.ParseQuery(text)
	if err != nil {
		return nil, err
	}
	metadata := map[string]string{}
	for escaped := range pairs {
		key, keyErr := url.PathUnescape(escaped)
		value, valueErr := url.PathUnescape(pairs.Get(escaped))
		if err := cmp.Or(keyErr, valueErr); err != nil {
			return nil, err
		}
		metadata[key] = value
	}
	return metadata, nil
}

func (c *Call) pageSize() (int, error) {
	size, err := strconv.Atoi(cmp.Or(c.Query.Get("limit"), strconv.Itoa(defaultPageSize)))
	if err != nil || size < 1 || size > maxPageSize {
		return 0, problem.BadRequest("limit must be from 1 to %d", maxPageSize)
	}
	return size, nil
}

func (c *Call) list() error {
	s, err := c.selection()
	size, sizeErr := c.pageSize()
	if err := cmp.Or(err, sizeErr); err != nil {
		return err
	}
	s.PageSize = min(size+1, maxPageSize)
	return c.listSandboxes(s, size)
}

// listRunning is the route from before there were pages.
func (c *Call) listRunning() error {
	s, err := c.selection()
	if err != nil {
		return err
	}
	s.states = []string{running}
	return c.listSandboxes(s, math.MaxInt)
}

func (c *Call) listSandboxes(s selection, size int) error {
	ctx, cancel := context.WithTimeout(c.R.Context(), listTimeout)
	defer cancel()
	return replyPage(c, c.Sessions(ctx, s.Filter), size, s.Place, func(status events.Status) (listed, bool) {
		return listedOf(status), s.has(status)
	})
}

// replyPage answers with the first items that show accepts, and says where to go on only if there are more.
func replyPage[Item, Shown any](c *Call, items iter.Seq2[Item, error], size int, place func(Item) string, show func(Item) (Shown, bool)) error {
	page := []Shown{}
	var last Item
	for item, err := range items {
		if err != nil {
			return err
		}
		shown, ok := show(item)
		if !ok {
			continue
		}
		if len(page) == size {
			c.W.Header().Set("X-Next-Token", place(last))
			break
		}
		page, last = append(page, shown), item
	}
	return c.Reply(http.StatusOK, page)
}
