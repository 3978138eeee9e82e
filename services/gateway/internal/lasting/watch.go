package lasting

import (
	"context"
	"errors"
	"time"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/pkg/events"
)

// checkPeriod is how long an open connection may outlast its link.
const checkPeriod = time.Second

type name struct {
	session events.Address
	id      string
}

// A watch checks one link on behalf of all the requests that have come by it, and ends with it.
type watch struct {
	context.Context
	end      context.CancelFunc
	requests int
}

// While returns a context that ends, with [ErrEnded] as its cause, soon after the link does.
func (l *Links) While(ctx context.Context, session events.Address, id string) (context.Context, context.CancelFunc) {
	link := name{session, id}
	w := l.join(link)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(w, func() { cancel(ErrEnded) })
	return ctx, func() {
		stop()
		cancel(nil)
		l.leave(link, w)
	}
}

func (l *Links) join(link name) *watch {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.watches[link]
	if w == nil {
		w = &watch{}
		w.Context, w.end = context.WithCancel(context.Background())
		l.watches[link] = w
		go func() {
			// While NATS does not answer, the connections carry nothing either.
			for await.Sleep(w, checkPeriod) {
				if _, err := l.Check(w, link.session, link.id); errors.Is(err, ErrEnded) {
					w.end()
				}
			}
		}()
	}
	w.requests++
	return w
}

func (l *Links) leave(link name, w *watch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if w.requests--; w.requests == 0 {
		w.end()
		delete(l.watches, link)
	}
}
