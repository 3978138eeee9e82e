package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/pkg/events"
)

// MinStorage is the least [Settings.Storage] whose shares each hold a message of the usual largest size.
const MinStorage = 32 << 20

const (
	// storageKey is the stream metadata that holds [Settings.Storage].
	storageKey = "lullwake.storage"
	// probeStream exists only while the room in NATS is measured.
	probeStream = "LULLWAKE_PROBE"
)

// share returns a stream's cap. A full server refuses every write, and then nothing can be
// answered or even closed, so the caps add up to less than the storage. They leave a third for the
// object stores, and a sixteenth for the input to grow by while a tenant is shut out of it.
func share(stream string, storage int64) int64 {
	switch stream {
	case events.OutStream:
		// It makes up for what the least cap adds to a small share.
		return storage/4 - max(0, budget.MinCap-storage/64)
	case events.InStream, ledger.stream():
		return storage / 8
	case events.DeadStream:
		return max(storage/32-storage/auditPart, budget.MinCap)
	case records.stream():
		return max(storage/32, budget.MinCap)
	case ControlStream:
		return max(storage/64, budget.MinCap)
	case used.stream():
		return storage / 64
	}
	return storage / 256
}

func numberIn(metadata map[string]string, key string) int64 {
	n, _ := strconv.ParseInt(metadata[key], 10, 64)
	return n
}

// StorageOf returns the [Settings.Storage] that a stream was set up with, or zero.
func StorageOf(config jetstream.StreamConfig) int64 { return numberIn(config.Metadata, storageKey) }

// defaultStorage is the part of the available bytes that Lullwake takes when it holds so many
// already. A disk that others use as well may shrink, so of a large one it takes only half.
func defaultStorage(available, held int64) int64 {
	const small = 8 << 30
	return max(min(available/4*3, max(available/2, small)), min(4*held, available/8*7))
}

// measure returns the default storage, given the streams that exist.
func (s *Store) measure(ctx context.Context, existing []*jetstream.StreamInfo, replicas int) (int64, error) {
	available, err := s.reservable(ctx, replicas)
	if err != nil {
		return 0, err
	}
	var held int64
	for _, info := range existing {
		available += max(info.Config.MaxBytes, 0)
		held += int64(info.State.Bytes)
	}
	if available < MinStorage/2 {
		err := fmt.Errorf("NATS has less than %s for this account: %w", budget.FormatSize(MinStorage/2), errNoRoom)
		return 0, errors.Join(err, s.deleteStream(ctx, probeStream))
	}
	return defaultStorage(available, held), nil
}

// reservable finds the largest cap that NATS grants, to within an eighth. Only the system account
// may ask a server for its limit, so it asks for smaller and smaller streams.
//
// The one that is granted stays, shrunk, until a real stream has the answer. Another ingest that
// measured meanwhile would otherwise find only what this one had left.
func (s *Store) reservable(ctx context.Context, replicas int) (int64, error) {
	const most = 1 << 40
	for size := int64(most); size >= budget.MinCap; size = size / 8 * 7 {
		probe, err := s.js.CreateStream(undated{ctx}, jetstream.StreamConfig{
			Name: probeStream, Subjects: []string{"lullwake.sys.probe"}, MaxBytes: size, Replicas: replicas,
			Metadata: withMetadata(newStreamID(), storageKey, strconv.FormatInt(size, 10)),
		})
		if noRoom(err) {
			continue
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			probe, err = s.stream(ctx, probeStream)
		}
		if err != nil {
			return 0, err
		}
		granted := probe.CachedInfo().Config
		shrunk := granted
		shrunk.MaxBytes = 1
		return StorageOf(granted), s.update(ctx, granted, shrunk)
	}
	return 0, nil
}

func (s *Store) deleteStream(ctx context.Context, name string) error {
	if err := s.js.DeleteStream(undated{ctx}, name); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	return nil
}

var errNoRoom = errors.New("give it more storage, or Lullwake less")

// noRoom reports whether NATS has refused to reserve a stream's cap.
func noRoom(err error) bool {
	const noPeers, storageExceeded, aboveStreamLimit = 10005, 10047, 10122
	return hasCode(err, storageExceeded, aboveStreamLimit) || hasCode(err, noPeers) && strings.Contains(err.Error(), "insufficient storage")
}
