package ingest

import (
	"sync"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// maxAwake bounds what missed states can leave behind. To forget them all costs only some haste.
const maxAwake = 50_000

// pacer says how soon a log's new events are to be pulled. A delivery costs NATS a synced write, and
// ingest a look at the record, just when an awake session is starting the work. That one needs no
// doorbell for seconds, so its events are left for a moment. A wrong guess costs a sleeper that moment.
type pacer struct {
	store.Pace
	mu    sync.Mutex
	awake map[events.Address]bool
}

func newPacer() *pacer {
	return &pacer{Pace: store.Pace{Now: make(await.Flag, 1), Soon: make(await.Flag, 1)}, awake: map[events.Address]bool{}}
}

func (p *pacer) listen(streams *store.Store, log *store.Log) (stop func(), err error) {
	stopStored, err := log.OnAnyStored(p.stored)
	if err != nil || log.Control {
		// What comes by the control stream is always rung for at once.
		return stopStored, err
	}
	stopStates, err := streams.OnStates(p.changed)
	if err != nil {
		stopStored()
		return nil, err
	}
	return func() { stopStored(); stopStates() }, nil
}

func (p *pacer) stored(address events.Address) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.awake[address] {
		p.Soon.Raise()
	} else {
		p.Now.Raise()
	}
}

func (p *pacer) changed(address events.Address, state events.State) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case state.TakesWork():
		if len(p.awake) >= maxAwake {
			clear(p.awake)
		}
		p.awake[address] = true
	case p.awake[address]:
		// Its next event may have been announced before this was heard.
		delete(p.awake, address)
		p.Now.Raise()
	}
}
