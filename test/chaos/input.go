package chaos

import (
	"context"
	"fmt"
	"time"
)

// listenWork notes each line of its input, which is the id of the event that brought it.
const listenWork = `while read -r id; do echo "$id heard" >> %s; done; `

// converse types into a command, and waits for no result meanwhile. It gives no offsets, with which
// the runner would hide input that came twice.
func (p *producer) converse(ctx context.Context) {
	script := commandScript(p.file(), p.nextID(), fmt.Sprintf(listenWork, p.file()))
	listener := p.send(ctx, event{kind: kindExec}, "exec", object{"command": script, "stdinOpen": true})
	if p.percent(70) {
		p.awaitStart(ctx, listener)
	}
	for left := 5 + p.random.IntN(15); left > 0; left-- {
		p.send(ctx, event{kind: kindInput, listener: listener}, "process.input", object{"id": listener.id, "text": p.nextID() + "\n", "close": left == 1})
		if pause(ctx, p.between(0, 150*time.Millisecond)); p.percent(20) {
			p.repeat(ctx, p.session.events[listener.place+1+p.random.IntN(len(p.session.events)-listener.place-1)])
		}
	}
	// A forced stop would overtake it.
	p.await(ctx, listener)
}

// checkInput holds an input against what its command read. One that was cut off may not have read all.
func checkInput(e *event) (kind, detail string) {
	switch {
	case e.kind != kindInput:
	case len(e.heard) > 1:
		return inputDoubled, fmt.Sprintf("was read %d times by %s", len(e.heard), e.listener.id)
	case len(e.heard) == 0 && e.listener.finished && e.listener.had(outcomeOK):
		return inputLost, fmt.Sprintf("was never read, though %s read its input to the end", e.listener.id)
	case len(e.heard) == 0 && e.listener.lastHeard > e.place:
		return inputLost, fmt.Sprintf("was never read, though %s read later input", e.listener.id)
	case e.overtaken:
		return outOfOrder, fmt.Sprintf("was read by %s after later input", e.listener.id)
	}
	return "", ""
}

// hear needs the history's lock.
func (e *event) hear(now time.Time) {
	e.heard, e.overtaken = append(e.heard, now), e.listener.lastHeard > e.place
	e.listener.lastHeard = max(e.listener.lastHeard, e.place)
}
