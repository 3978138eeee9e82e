package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
)

func key(n int) string { return fmt.Sprintf("%032x", n) }

// noWait makes a call that would wait fail instead.
func noWait() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func opened(t *testing.T, path string, ring uint64) *Journal {
	j, err := open(path, true, ring)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = j.file.f.Close(), j.file.synced.Close() })
	return j
}

func outbox(t *testing.T, j *Journal, after uint64) (items []wire.OutboxItem) {
	for {
		r, err := j.Next(noWait(), after, new([]byte))
		if errors.Is(err, context.Canceled) {
			return items
		}
		require.NoError(t, err)
		items, after = append(items, r), r.Offset
	}
}

func largestOutcome() wire.Outcome {
	tail := make([]byte, wire.MaxTail)
	return wire.Outcome{
		Outcome: wire.Cancelled, Reason: strings.Repeat("r", 40), Message: strings.Repeat("\x00", wire.MaxMessage),
		Command: &wire.CommandOutcome{ExitCode: new(255), Signal: "SIGVTALRM", StdoutTail: tail, StderrTail: tail, StdoutBytes: math.MaxInt64, StderrBytes: math.MaxInt64, Truncated: true, Duration: math.MaxInt64},
	}
}

// model drives a journal at random, and knows what it must hold.
type model struct {
	t       *testing.T
	random  *rand.Rand
	path    string
	j       *Journal
	begun   int
	running map[string]int64 // to the bytes of output so far
	unacked []wire.OutboxItem
	last    uint64
	// disk is what is known to have been synced.
	disk []byte
}

func (m *model) image() []byte {
	b, err := os.ReadFile(m.path)
	require.NoError(m.t, err)
	return b
}

func (m *model) step() {
	durable := m.j.file.durable
	keys := slices.Sorted(maps.Keys(m.running))
	switch choice := m.random.IntN(10); {
	case len(keys) == 0 && choice < 5 || choice == 0:
		m.begun++
		if err := m.j.Begin(key(m.begun), true); !errors.Is(err, ErrTooMany) && !errors.Is(err, ErrBacklog) {
			require.NoError(m.t, err)
			m.running[key(m.begun)] = 0
		}
	case choice < 6 && len(keys) > 0:
		k := keys[m.random.IntN(len(keys))]
		data := bytes.Repeat([]byte{byte(m.random.Int())}, 1+m.random.IntN(m.j.LargestOutput()))
		if err := m.j.Output(noWait(), k, wire.Output{Offset: m.running[k], Data: data}); !errors.Is(err, context.Canceled) {
			require.NoError(m.t, err)
			m.running[k] += int64(len(data))
		}
	case choice == 6 && len(keys) > 0:
		require.NoError(m.t, m.j.Finish(noWait(), keys[0], largestOutcome(), nil), "an outcome always fits")
		delete(m.running, keys[0])
	case len(m.unacked) > 0:
		n := 1 + m.random.IntN(len(m.unacked))
		_, err := m.j.Ack(m.unacked[n-1].Offset)
		require.NoError(m.t, err)
		m.unacked = m.unacked[n:]
	}
	for _, r := range outbox(m.t, m.j, m.last) {
		m.unacked, m.last = append(m.unacked, r), r.Offset
	}
	if m.j.file.durable != durable {
		slot := m.j.file.durable * slotSize
		copy(m.disk[slot:slot+slotSize], m.image()[slot:])
	}
}

// crash reopens the journal. If the machine went down, any unsynced page may be lost. If only
// the runner did, it may have been writing a checkpoint.
func (m *model) crash(machine bool) {
	torn := !machine && m.random.IntN(2) == 0
	if torn {
		_, err := m.j.file.f.WriteAt([]byte("torn"), int64((1-m.j.file.durable)*slotSize+slotHeader))
		require.NoError(m.t, err)
	}
	require.NoError(m.t, m.j.file.f.Close())
	if image := m.image(); machine {
		for page := 0; page < len(image); page += 4096 {
			if m.random.IntN(8) == 0 {
				copy(image[page:page+4096], m.disk[page:])
			}
		}
		require.NoError(m.t, os.WriteFile(m.path, image, 0o600))
	}
	m.j = opened(m.t, m.path, leastRing)
	items := outbox(m.t, m.j, 0)
	outcomes := map[string]*wire.Outcome{}
	for _, r := range items {
		require.Nil(m.t, outcomes[r.Key], "an item after the outcome")
		outcomes[r.Key] = r.Outcome
	}
	for _, r := range m.unacked {
		require.NotNil(m.t, outcomes[r.Key], "work that was forgotten could run again")
	}
	for k, size := range m.running {
		require.Equal(m.t, wire.Lost, outcomes[k].Outcome)
		require.True(m.t, machine || size == outcomes[k].Command.StdoutBytes)
	}
	if !machine {
		repeated := len(items) - len(m.unacked) - len(m.running)
		require.True(m.t, repeated == 0 || torn && repeated > 0, "%d acknowledged items came back", repeated)
		for i, r := range m.unacked {
			require.Equal(m.t, r, items[repeated+i])
		}
	}
	clear(m.running)
	m.unacked, m.last, m.disk = items, m.j.tail().Offset, m.image()
}

func TestCrashAtAnyPoint(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), path: filepath.Join(t.TempDir(), "log"), running: map[string]int64{}}
			m.j = opened(t, m.path, leastRing)
			m.disk = m.image()
			for range 12 {
				for range m.random.IntN(80) {
					m.step()
				}
				m.crash(m.random.IntN(2) == 0)
			}
			require.Greater(t, m.last, uint64(3*leastRing), "the ring has wrapped")
			require.Len(t, m.disk, ringStart+leastRing)
		})
	}
}

func TestEntryAfterATornOneStaysDead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	j := opened(t, path, leastRing)
	require.NoError(t, j.Begin(key(1), false))
	// The first entry is as long as the outcome that will be written over it.
	lost, err := wire.AppendOutboxItem(nil, wire.OutboxItem{Key: key(1), Outcome: (&work{}).lost()})
	require.NoError(t, err)
	empty, err := wire.AppendOutboxItem(nil, wire.OutboxItem{Key: key(1), Output: &wire.Output{}})
	require.NoError(t, err)
	require.NoError(t, j.Output(noWait(), key(1), wire.Output{Data: make([]byte, len(lost)-len(empty))}))
	require.NoError(t, j.Finish(noWait(), key(1), wire.Outcome{Outcome: wire.OK}, nil))
	_, err = j.file.f.WriteAt([]byte("torn"), ringStart+entryHeader+8)
	require.NoError(t, err)

	for range 2 {
		items := outbox(t, opened(t, path, leastRing), 0)
		require.Len(t, items, 1)
		require.Equal(t, wire.Lost, items[0].Outcome.Outcome)
	}
}

func TestLimits(t *testing.T) {
	j := opened(t, filepath.Join(t.TempDir(), "log"), fullRing)
	_, err := j.Bind(wire.Hello{Owner: strings.Repeat("\x00", wire.MaxOwner), Fence: math.MaxUint64})
	require.NoError(t, err)
	for n := range wire.MaxKnown - wire.MaxRunning {
		j.state.Work[key(1000+n)] = &work{Command: true, Stdout: 1 << 50, Stderr: 1 << 50, finished: true}
	}
	for n := range wire.MaxRunning {
		require.NoError(t, j.Begin(key(n), true))
	}
	require.ErrorIs(t, j.Begin(key(wire.MaxRunning), true), ErrTooMany)
	for size := j.LargestOutput(); size > 0; size /= 2 {
		for err := error(nil); err == nil; {
			err = j.LastOutput(noWait(), key(0), wire.Output{Data: make([]byte, size)})
		}
	}
	for n := range wire.MaxRunning {
		require.NoError(t, j.Finish(noWait(), key(n), largestOutcome(), nil))
	}
	require.ErrorIs(t, j.Begin(key(wire.MaxRunning), true), ErrBacklog)
	_, err = j.Ack(math.MaxUint64)
	require.NoError(t, err)
	require.NoError(t, j.Begin(key(wire.MaxRunning), true))
}

func TestOutcomeThatCanNeverFit(t *testing.T) {
	j := opened(t, filepath.Join(t.TempDir(), "log"), leastRing)
	require.NoError(t, j.Begin(key(1), false))
	entries := slices.Repeat([]wire.Entry{{Path: strings.Repeat("x", 100), Type: "file"}}, 2000)
	require.ErrorIs(t, j.Finish(t.Context(), key(1), wire.Outcome{Outcome: wire.OK, File: &wire.FileOutcome{Entries: entries}}, nil), ErrNoRoom)
}

func TestSleepingJournalIsSmall(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	size := func() int64 {
		info, err := os.Stat(path)
		require.NoError(t, err)
		return info.Size()
	}
	first := opened(t, path, fullRing)
	require.NoError(t, first.Close())
	require.EqualValues(t, ringStart+leastRing, size())
	require.Equal(t, first.ID(), opened(t, path, fullRing).ID())
	require.EqualValues(t, ringStart+fullRing, size())
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	future := append(order.AppendUint32([]byte(magic), version+1), make([]byte, ringStart)...)
	require.NoError(t, os.WriteFile(path, future, 0o600))
	_, err := Open(path, true)
	require.ErrorContains(t, err, "it has format 2, and this runner reads up to 1")
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, bytes.Equal(future, after))
}
