package client

import (
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/pkg/events"
)

// The bounds on live events held in memory. What goes over is dropped and read again by replay.
const (
	feedBytes  = 16 << 20
	inboxBytes = 4 << 20
)

// feedLinger keeps a subscription for work that follows at once. To end one and make another
// costs the server a search of its whole cache of subjects each time.
const feedLinger = 100 * time.Millisecond

// A feed is the one subscription that all of a client's readers of a session share.
type feed struct {
	subscription *nats.Subscription
	// inboxes and unused, which ends the feed if it still has none, are guarded by Client.mu.
	inboxes map[api.Work][]*inbox
	unused  *time.Timer
}

// An inbox holds the live answers to one piece of work. Filling it never blocks.
type inbox struct {
	ready await.Flag

	mu      sync.Mutex
	answers []api.Answer
	bytes   int
	missed  bool
}

func (c *Client) listen(address events.Address, work api.Work) (*inbox, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.feeds[address.Session]
	if f == nil {
		f = &feed{inboxes: map[api.Work][]*inbox{}}
		state, agent := address.OutSubject(events.KindState), address.OutSubject(events.KindAgent)
		var err error
		f.subscription, err = c.nc.Subscribe(address.OutFilter(), func(m *nats.Msg) {
			if m.Subject != state {
				c.deliver(f, m, m.Subject == agent)
			}
		})
		if err != nil {
			return nil, err
		}
		if err := f.subscription.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, feedBytes); err != nil {
			return nil, err
		}
		c.feeds[address.Session] = f
	}
	if f.unused != nil {
		f.unused.Stop()
	}
	in := &inbox{ready: make(await.Flag, 1)}
	f.inboxes[work] = append(f.inboxes[work], in)
	return in, nil
}

func (c *Client) stopListening(address events.Address, work api.Work, in *inbox) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.feeds[address.Session]
	f.inboxes[work] = slices.DeleteFunc(f.inboxes[work], func(other *inbox) bool { return other == in })
	if len(f.inboxes[work]) == 0 {
		delete(f.inboxes, work)
	}
	if len(f.inboxes) == 0 {
		f.unused = time.AfterFunc(feedLinger, func() { c.endUnused(address.Session, f) })
	}
}

func (c *Client) endUnused(session string, f *feed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(f.inboxes) == 0 && c.feeds[session] == f {
		delete(c.feeds, session)
		_ = f.subscription.Unsubscribe() // It fails only if the connection has closed.
	}
}

func (c *Client) deliver(f *feed, m *nats.Msg, byAgent bool) {
	answer, err := api.DecodeAnswer(m.Header, m.Data)
	if err != nil || byAgent && (answer.Type() == events.TypeOutput || answer.Type() == events.TypeResult) {
		return
	}
	cause := events.CauseOf(answer.Event)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, in := range f.inboxes[api.Work{Source: cause.Source, ID: cause.ID}] {
		in.put(answer, len(m.Data))
	}
}

func (c *Client) interruptFeeds() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.feeds {
		for _, inboxes := range f.inboxes {
			for _, in := range inboxes {
				in.interrupt()
			}
		}
	}
}

func (in *inbox) put(answer api.Answer, size int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.bytes+size > inboxBytes {
		in.missed = true
	} else {
		in.answers, in.bytes = append(in.answers, answer), in.bytes+size
	}
	in.ready.Raise()
}

func (in *inbox) interrupt() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.missed = true
	in.ready.Raise()
}

// take empties the inbox and says whether any answer may have been missed since the last take.
func (in *inbox) take() (answers []api.Answer, missed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	answers, missed = in.answers, in.missed
	in.answers, in.bytes, in.missed = nil, 0, false
	return answers, missed
}
