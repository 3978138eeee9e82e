package keep

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func sleeper(n int) Record {
	token := fmt.Sprintf("%0*d", TokenSize, n)
	r := Record{Revision: uint64(n + 1), State: Committed, Family: token, Attempt: token}
	r.ID, r.Session, r.Sleep = fmt.Sprintf("snap-%032x", uint32(n)*2654435761), fmt.Sprint("session-", n), true
	r.Manifest = ManifestName(r.ID, token)
	return r
}

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAViewKeepsLittleOfEachSleeper(t *testing.T) {
	const sleepers = 50_000
	before, view, now := heap(), NewView(), time.Now()
	for n := range sleepers {
		r := sleeper(n)
		view.Note(r)
		view.NoteLink(Link{Snapshot: r.ID}, r.Revision)
	}
	view.Seal()
	each := (heap() - before) / sleepers
	t.Logf("%d bytes each", each)
	assert.Less(t, each, 120)

	kept, voided := sleeper(123), sleeper(124)
	view.Note(voided.Voided(now))
	assert.Equal(t, []uint64{voided.Revision}, view.Dangling(now))
	assert.Equal(t, []Object{Parse(kept.Manifest, 0)}, view.Judge(kept.Family, nil, now).Roots, "even if the listing lacks it")
	manifest := []Object{Parse(voided.Manifest, 1)}
	assert.Equal(t, Family{Void: manifest}, view.Judge(voided.Family, manifest, now))
}
