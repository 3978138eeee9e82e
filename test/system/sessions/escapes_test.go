//go:build !cluster

package sessions

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the property test")
	seeds     = flag.Uint64("seeds", 3, "how many seeds it tries")
)

type object = map[string]any

// sendPlainly escapes only what JSON must, as most producers do.
func (p *probe) sendPlainly(event object) (id string) {
	p.t.Helper()
	event["specversion"] = "1.0"
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	require.NoError(p.t, encoder.Encode(event))
	plain := bytes.ReplaceAll(body.Bytes(), []byte(`\u2028`), []byte("\u2028"))
	_, err := events.Decode(nil, plain)
	require.NoError(p.t, err)
	p.SendRaw(nil, plain)
	return event["id"].(string)
}

func TestEnvThatGrowsWhenEscapedWedgesNothing(t *testing.T) {
	p := onShared(t)
	text := strings.Repeat("<", 65_000)
	for id, data := range []object{
		{"env": object{"A": text}, "containerEnv": []object{{"name": "B", "value": text}}},
		{"env": object{"C": text}},
	} {
		result := p.Result(p.sendPlainly(object{"id": fmt.Sprint(id), "source": "me", "type": events.TypeSessionOpen, "data": data}))
		require.Contains(t, []string{"ok/", "rejected/too_large"}, string(result.Outcome)+"/"+result.Reason, result.Message)
	}
	require.Equal(t, "65000\n", p.Run(`echo ${#C}`))
	p.closeByForce()
}

// swelling makes events that are as large as the documented limits allow, of the characters that
// JSON makes the most of.
type swelling struct {
	*rand.Rand
	count int
}

func (s *swelling) of(limit int, characters ...string) string {
	character := characters[s.IntN(len(characters))]
	if s.IntN(4) == 0 {
		limit = 4 + s.IntN(limit-3)
	}
	return strings.Repeat(character, limit/len(character))
}

func (s *swelling) printable(limit int) string { return "a" + s.of(limit-1, "<", "&", "\u2028", `"`) }

// text stays within the limit on an event too, in which a control character takes six bytes.
func (s *swelling) text(limit int) string {
	if limit <= events.MaxEnvSize && s.IntN(3) == 0 {
		return s.of(limit, "\x01")
	}
	return s.of(limit, "<", "&", "\u2028")
}

func (s *swelling) unique(prefix string) string {
	s.count++
	return fmt.Sprint(prefix, s.count)
}

func (s *swelling) event(eventType string, data any) object {
	return object{
		"id": s.unique(s.printable(1000)), "source": s.of(1024, "&"), "type": eventType, "data": data,
		"correlationid": s.printable(1024), "subject": s.printable(1024),
	}
}

func (s *swelling) open() object {
	labels := object{}
	for range s.IntN(50) {
		labels[s.unique("l")] = s.printable(256)
	}
	return object{"env": object{s.unique("E"): s.text(events.MaxEnvSize - 10)}, "labels": labels}
}

// next returns one event, or a run of like ones.
func (s *swelling) next() (run []object) {
	one := func(eventType string, data any) []object { return []object{s.event(eventType, data)} }
	folder := strings.Repeat(s.of(250, "<", "\x01")+"/", 10)
	switch s.IntN(12) {
	case 0, 1:
		return one(events.TypeSessionOpen, s.open())
	case 2:
		for range 32 {
			run = append(run, s.event(events.TypeSessionWake, object{"after": "1h", "name": s.unique(s.printable(120))}))
		}
		return run
	case 3:
		return one(events.TypeSessionWake, object{"after": []string{"1h", "1ms"}[s.IntN(2)], "event": object{"type": "org.example.noise.big", "data": s.text(480 << 10)}})
	case 4:
		return one(events.TypeExec, object{"command": "cat; cat >&2 <<'END'\n" + s.text(100<<10) + "\nEND", "stdin": s.text(300 << 10), "env": object{"E": s.of(60<<10, "<")}})
	case 5:
		return one(events.TypeExec, object{"command": []string{s.text(480 << 10)}, "cwd": s.text(4096)})
	case 6:
		path := folder + "f"
		return append(one(events.TypeFileWrite, object{"path": path, "text": s.text(128 << 10)}), s.event(events.TypeFileRead, object{"path": path}))
	case 7:
		script := `mkdir -p "$D" && cd "$D" && for i in $(seq 120); do : >"$i$N"; done`
		return append(one(events.TypeExec, object{"command": script, "env": object{"D": folder, "N": s.of(250, "<", "\x01")}}),
			s.event(events.TypeFileList, object{"recursive": true}))
	case 8:
		return one(events.TypeFileEdit, object{"path": s.text(4096), "old": s.text(200 << 10), "new": s.text(200 << 10)})
	case 9:
		crowded := s.event([]string{"org.example.noise.big", events.TypePrompt}[s.IntN(2)], s.text(400<<10))
		for i := range events.MaxAttributes - 8 {
			crowded[fmt.Sprint("x", i)] = s.printable(1024)
		}
		return []object{crowded}
	case 10:
		return one(events.TypeCancel, object{"id": s.printable(1024), "source": s.of(1024, "&")})
	}
	return one(events.TypeSessionSuspend, object{"force": s.IntN(2) == 0})
}

func TestNoSequenceOfValidEventsWedgesASession(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			p, s := onShared(t), &swelling{Rand: rand.New(rand.NewPCG(seed, 0))}
			first := s.event(events.TypeSessionOpen, object{"containerEnv": []object{{"name": "C", "value": s.text(events.MaxEnvSize - 1)}}})
			first["profile"] = "echoing"
			p.OK(p.sendPlainly(first))
			for range 20 {
				for _, event := range s.next() {
					result := p.Result(p.sendPlainly(event))
					require.NotEqual(t, events.OutcomeLost, result.Outcome, "%s: %s", event["type"], result.Message)
					require.NotContains(t, []string{events.ReasonInvalidEvent, events.ReasonUnprocessable, events.ReasonStartFailed}, result.Reason,
						"%s: %s", event["type"], result.Message)
				}
			}

			require.Equal(t, "alive\n", p.Run("echo alive"))
			require.Equal(t, "echoing", p.status().Profile)
			for _, err := range p.client().List(t.Context(), client.Filter{}) {
				require.NoError(t, err)
			}
			p.closeByForce()
		})
	}
}
