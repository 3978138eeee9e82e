package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/pkg/events"
)

// Producers publish straight to the logs, so only NATS can refuse one tenant and take the others.
// While a tenant has too much waiting, its subjects are moved from the log to a stream that is
// always full. No two streams can have one subject, so an event is never both stored and refused.
const (
	// FullStream exists only while a tenant is shut out.
	FullStream = "LULLWAKE_FULL"
	// gatedToken makes the subject that marks a log which lists its tenants.
	gatedToken = "gated"
	// extraKey is the metadata that has how much a log's cap has been raised by.
	extraKey = "lullwake.extra"
)

// Gated reports whether a log takes only some tenants' events for now.
func Gated(config jetstream.StreamConfig) bool {
	return slices.Contains(config.Subjects, events.InPrefix+gatedToken) || slices.Contains(config.Subjects, events.ControlPrefix+gatedToken)
}

// change is a stream's config, and what it is to become.
type change struct{ old, config jetstream.StreamConfig }

// guard shuts out the tenants that overrun a log, and lets the others in. It works from what the
// streams show, so any worker can finish or undo what another began.
func (m *Meter) guard(ctx context.Context) (tense bool, err error) {
	in, err := m.store.info(ctx, m.input.stream)
	if err != nil {
		return false, err
	}
	tenants := slices.Sorted(maps.Keys(m.share(StorageOf(in.Config))))
	var refused []string
	var changes []change
	for prefix, g := range map[string]*gauge{events.InPrefix: m.input, events.ControlPrefix: m.control} {
		if err := m.read(ctx, g); err != nil {
			return false, err
		}
		// The count may have taken a while, and ingest may have changed the stream meanwhile.
		info, err := m.store.info(ctx, g.stream)
		if err != nil {
			return false, err
		}
		admitted, shut := m.sort(g, prefix, tenants)
		refused = append(refused, shut...)
		config := gated(info, admitted)
		changes = append(changes, change{info.Config, config})
		tense = tense || admitted != nil || Gated(info.Config) || config.MaxBytes != info.Config.MaxBytes
	}
	if !tense {
		return false, nil
	}
	slices.Sort(refused)
	return true, m.store.regate(ctx, changes, refused, in.Config.Replicas)
}

// sort returns the subjects that a log is to take, or nil for all, and those to be refused.
func (m *Meter) sort(g *gauge, prefix string, tenants []string) (admitted, refused []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	admitted = []string{prefix + gatedToken}
	// Input for tenants that do not exist can only be refused as a whole.
	strangers := budget.Holding{All: g.all}
	for tenant, size := range g.held {
		if !slices.Contains(tenants, tenant) {
			strangers.Bytes += size
		}
	}
	for _, tenant := range tenants {
		// What is fresh may have been settled and trimmed already.
		if m.budgets[tenant].Overruns(budget.Holding{Bytes: g.held[tenant], All: g.all}, g.limit) {
			refused = append(refused, prefix+tenant+".>")
		} else {
			admitted = append(admitted, prefix+tenant+".>")
		}
	}
	if len(refused) == 0 && !(budget.Budget{Total: m.storage, Weight: 0.25}).Overruns(strangers, g.limit) {
		return nil, nil
	}
	return admitted, refused
}

// gated returns the config of a log that takes only some subjects, or with nil all. A flood may
// have filled it before it was noticed, so it gets more room for as long as it needs it.
func gated(info *jetstream.StreamInfo, admitted []string) jetstream.StreamConfig {
	config := info.Config
	extra := numberIn(config.Metadata, extraKey)
	usual := config.MaxBytes - extra
	if admitted != nil {
		config.Subjects = admitted
	} else if Gated(config) {
		config.Subjects = []string{strings.TrimSuffix(config.Subjects[0], gatedToken) + ">"}
	}
	switch held := int64(info.State.Bytes); {
	case usual <= 0:
	case admitted != nil && extra == 0:
		config.MaxBytes, config.Metadata = usual+usual/2, withMetadata(config.Metadata, extraKey, strconv.FormatInt(usual/2, 10))
	case admitted == nil && extra > 0 && held < usual/4:
		config.MaxBytes, config.Metadata = usual, withMetadata(config.Metadata, extraKey, "")
	}
	return config
}

// regate takes each subject from the stream that has it before it gives it to the other.
func (s *Store) regate(ctx context.Context, changes []change, refused []string, replicas int) error {
	full, err := s.info(ctx, FullStream)
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	was := full.Config.Subjects
	still := slices.DeleteFunc(slices.Clone(was), func(subject string) bool { return !slices.Contains(refused, subject) })
	if err := s.refuse(ctx, was, still, replicas); err != nil {
		return err
	}
	for _, c := range changes {
		err := s.update(ctx, c.old, c.config)
		if noRoom(err) {
			c.config.MaxBytes, c.config.Metadata = c.old.MaxBytes, c.old.Metadata
			err = s.update(ctx, c.old, c.config)
		}
		if err != nil {
			return err
		}
	}
	if !slices.Equal(was, refused) {
		zerolog.Ctx(ctx).Warn().Strs("subjects", refused).Msg("these subjects, and no others, are refused until less input waits on them")
	}
	return s.refuse(ctx, still, refused, replicas)
}

func (s *Store) refuse(ctx context.Context, was, refused []string, replicas int) error {
	if slices.Equal(was, refused) {
		return nil
	}
	if len(refused) == 0 {
		return s.deleteStream(ctx, FullStream)
	}
	_, err := s.js.CreateOrUpdateStream(undated{ctx}, jetstream.StreamConfig{
		Name: FullStream, Description: "Lullwake: refuses the input of tenants that have too much waiting",
		Subjects: refused, MaxBytes: 1, Discard: jetstream.DiscardNew, Replicas: replicas, Metadata: newStreamID(),
	})
	return err
}
