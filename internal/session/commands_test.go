package session_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// This file has the commands of a transcript that change the world. testdata/README.md explains them.

const producer = "me"

var padding = regexp.MustCompile(`<(\d+) of (.)>`)

// compose makes an event of an id, a type, data and attributes.
func compose(text string) (encoded string, control bool) {
	text = padding.ReplaceAllStringFunc(text, func(macro string) string {
		parts := padding.FindStringSubmatch(macro)
		return strings.Repeat(parts[2], must(strconv.Atoi(parts[1])))
	})
	words := strings.Fields(text)
	attributes := map[string]string{"source": producer, "id": words[0], "type": words[1]}
	if quoted, err := strconv.Unquote(words[1]); err == nil {
		attributes["type"] = quoted
	} else if !strings.HasPrefix(words[1], "org.") {
		attributes["type"] = events.TypePrefix + words[1]
	}
	data := "{}"
	if from, to := strings.Index(text, "{"), strings.LastIndex(text, "}"); from >= 0 {
		data, text = text[from:to+1], text[to+1:]
	}
	for word := range strings.FieldsSeq(text) {
		if name, value, found := strings.Cut(word, "="); found {
			attributes[name] = value
		}
		control = control || word == "control"
	}
	return fmt.Sprintf(`{"specversion":"1.0","data":%s,%s`, data, must(json.Marshal(attributes))[1:]), control
}

func (w *world) send(text string) {
	encoded, control := compose(text)
	w.publish(control, decode(encoded))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) do(verb, rest string) {
	first, tail, _ := strings.Cut(rest, " ")
	key, a, r := record.WorkKey(producer, first), w.awaited(), w.runner()
	switch verb {
	case "send":
		w.send(rest)
	case "finish":
		if (a == nil || !a.endTransfer(key, ok)) && !r.end(key, ok) {
			panic(first + " is not under way")
		}
	case "fail-transfer":
		a.endTransfer(key, events.Result{Outcome: events.OutcomeFailed, Reason: tail})
	case "print":
		words := strings.Fields(tail)
		r.put(item{key: key, output: new(events.NewOutput(events.Stream(words[0]), int64(must(strconv.Atoi(words[1]))), []byte(words[2])))})
	case "change":
		index, path, _ := strings.Cut(tail, " ")
		r.put(item{key: key, change: &events.FileChange{Index: int64(must(strconv.Atoi(index))), Kind: events.ChangeWrite, Path: path}})
	case "emit":
		encoded, _ := compose(tail)
		r.put(item{key: key, emitted: []byte(encoded)})
	case "set", "clear":
		w.set(first, tail, verb == "set")
	case "touch":
		a.inbox.Touched(w.now)
		a.next = (*attempt).serve
	case "evict":
		if w.record.Dozes() {
			w.evictDozer()
			return
		}
		a.asked, a.next = &signals.Nudge{Evict: true, IdleSince: w.record.ActiveAt}, (*attempt).serve
		a.inbox.Nudged(w.now, *a.asked)
	case "crash":
		w.giveUp(a, true)
	case "stall":
		w.giveUp(a, false)
	case "unstall":
		for stalled := w.attempts[0]; stalled.work(); {
		}
		w.forget(w.attempts[0])
	case "stop-worker":
		a.inbox.Leave()
		a.next = (*attempt).serve
	case "terminate":
		w.terminate()
	case "break-stream":
		r.stream = 0
	case "restart-runner":
		// Only a task would notice, as the cluster here counts no restarts.
		w.missed = w.missed || r.frozen
		r.restart(w.uid("R"))
	case "lose-journal":
		w.emptied = first == "and-files"
		*r = runner{volume: r.volume, journal: w.uid("J"), fresh: w.emptied, files: r.files}
	case "lose-pod":
		w.edit(w.record.Incarnation, func(b *box) {
			b.ended = sandbox.Ending{PodUID: b.pod, Message: rest, OutOfMemory: rest == "out of memory"}
			b.losePod()
		})
	case "plant-snapshot":
		w.plant(first, tail)
	case "delete-snapshot":
		w.deleteSnapshot(first)
	case "spares":
		w.doWithSpares(first)
	case "remake-input":
		w.input, w.lastStarted = log{id: w.uid("in")}, 0
	default:
		panic("unknown command " + verb)
	}
}

// set begins or ends a condition.
func (w *world) set(condition, detail string, on bool) {
	value := func(text string) string {
		if on {
			return text
		}
		return ""
	}
	switch condition {
	case "open-quota-full":
		w.openFull = on
	case "awake-quota-full":
		w.awakeFull = on
	case "storage-full":
		w.storageFull = on
	case "announcements-lost":
		w.deaf = on
	case "bad-template":
		w.badTemplate = on
	case "bad-pool":
		w.badPool = on
	case "cluster-stalled":
		w.stalled = on
	case "cluster-down":
		w.apiFault = signals.Fault(value(string(signals.FaultUnavailable)))
	case "cluster-refuses":
		w.apiFault = signals.Fault(value(string(signals.FaultRefused)))
	case "runner-down":
		w.runnerFault = signals.Fault(value(string(signals.FaultUnavailable)))
	case "runner-outdated":
		// Only a new attachment finds that out.
		w.runner().outdated = true
		w.do("stop-worker", "")
	case "no-store":
		w.noStore = on
	case "second-volume":
		w.secondVolume = on
	case "node-full":
		w.nodeFull = on
	case "pod-shrunk":
		w.shrunk = w.record.Pod
	case "no-freezer":
		w.noFreezer = on
	case "watcher-down":
		w.watcherDown = on
	case "newer-runner":
		w.newerRunner = on
	case "runner-stuck":
		w.runner().stuck = on
	case "runner-denies":
		if w.runner().declines = nil; on {
			w.runner().declines = &events.Result{Outcome: events.OutcomeRejected, Reason: events.ReasonDenied}
		}
	case "no-identity":
		var hindrance *inbox.Hindrance
		if on {
			hindrance = &inbox.Hindrance{Cause: "the sandbox has no identity", Since: w.now, Patience: time.Minute}
		}
		w.awaited().inbox.Hinder(hindrance)
		w.awaited().next = (*attempt).serve
	case "unreadable":
		w.unreadable = value(record.WorkKey(producer, detail))
	case "unwritable":
		w.unwritable = value(record.WorkKey(producer, detail))
	case "max-queued":
		w.input.maxQueued = must(strconv.Atoi(detail))
	default:
		panic("unknown condition " + condition)
	}
}
