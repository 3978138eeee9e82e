package keep

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"iter"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/pkg/events"
)

// TokenSize is the length of the name of an attempt, and so of a family.
const TokenSize = 20

// packedID is a snapshot's id without its prefix. That of any other text is zero.
type packedID [16]byte

func pack(id string) (p packedID) {
	if events.IsSnapshotID(id) {
		_, _ = hex.Decode(p[:], []byte(strings.TrimPrefix(id, events.SnapshotPrefix))) // It has been checked.
	}
	return p
}

func (p packedID) String() string { return events.SnapshotPrefix + hex.EncodeToString(p[:]) }

// brief is all that the rules need of a record at rest: one that is committed, and wanted until it is
// written again. There may be millions, one for each sleeper.
type brief struct {
	id              packedID
	family, attempt [TokenSize]byte
}

func abridge(r Record) (b brief, atRest bool) {
	if r.State != Committed || r.Deleted || !r.ExpiresAt.IsZero() || len(r.Abandoned) > 0 || !events.IsSnapshotID(r.ID) ||
		len(r.Family) != TokenSize || len(r.Attempt) != TokenSize || r.Manifest != ManifestName(r.ID, r.Attempt) {
		return b, false
	}
	return brief{pack(r.ID), [TokenSize]byte([]byte(r.Family)), [TokenSize]byte([]byte(r.Attempt))}, true
}

// record has no revision, so it cannot be written back.
func (b brief) record() Record {
	r := Record{State: Committed, Family: string(b.family[:]), Attempt: string(b.attempt[:])}
	r.ID = b.id.String()
	r.Manifest = ManifestName(r.ID, r.Attempt)
	return r
}

// briefs can be searched once they are sorted. Maps would take several times the room.
type briefs struct {
	byID []brief
	// byFamily has positions in byID.
	byFamily []uint32
}

func (s *briefs) sort() {
	slices.SortFunc(s.byID, func(a, b brief) int { return bytes.Compare(a.id[:], b.id[:]) })
	s.byFamily = make([]uint32, len(s.byID))
	for i := range s.byFamily {
		s.byFamily[i] = uint32(i)
	}
	slices.SortFunc(s.byFamily, func(a, b uint32) int { return bytes.Compare(s.byID[a].family[:], s.byID[b].family[:]) })
}

func (s *briefs) find(id string) (r Record) {
	i, found := slices.BinarySearchFunc(s.byID, pack(id), func(b brief, id packedID) int { return bytes.Compare(b.id[:], id[:]) })
	if found && events.IsSnapshotID(id) {
		r = s.byID[i].record()
	}
	return r
}

func (s *briefs) in(family string) iter.Seq[Record] {
	compare := func(i uint32, family string) int { return cmp.Compare(string(s.byID[i].family[:]), family) }
	return func(yield func(Record) bool) {
		first, _ := slices.BinarySearchFunc(s.byFamily, family, compare)
		for _, i := range s.byFamily[first:] {
			if compare(i, family) != 0 || !yield(s.byID[i].record()) {
				return
			}
		}
	}
}
