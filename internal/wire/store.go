package wire

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/snapshot"
)

const defaultPatience = time.Minute

var errWorkerLeft = errors.New("the worker has left the call")

// serveSnapshot is the runner's end of [Client.Capture] and [Client.Restore].
func (s *server) serveSnapshot(ctx context.Context, req request, stream io.ReadWriter) error {
	w := req.Work
	if w == nil || w.Key != "" && !isKey(w.Key) || req.Op == opCapture && w.Capture == nil || req.Op == opRestore && w.Restore == nil {
		return Failf("invalid_work", "the call does not say what to %s", req.Op)
	}
	snapshots, ok := s.attachment.(Snapshots)
	if !ok {
		return errNoSnapshots
	}
	if req.Op == opCapture {
		store := newRemoteStore(ctx, stream, w.Capture.Patience)
		defer store.close()
		return snapshots.Capture(store.call, w.Key, *w.Capture, store)
	}
	store := newRemoteStore(ctx, stream, w.Restore.Patience)
	defer store.close()
	return snapshots.Restore(store.call, w.Key, *w.Restore, store)
}

// remoteStore implements [Store]. Goroutines of its own use the stream, so that no call is stuck in it
// once its context has ended, and no packet is cut.
type remoteStore struct {
	// call ends when the worker leaves or gives up. ctx also ends at the runner's own first failure,
	// which must not pass for either.
	call, ctx context.Context
	end, fail context.CancelCauseFunc
	patience  time.Duration

	in         chan packet
	out, spare chan []byte
	written    chan struct{}

	mu      sync.Mutex
	pending []byte
	turns   turns
}

func newRemoteStore(ctx context.Context, stream io.ReadWriter, patience time.Duration) *remoteStore {
	s := &remoteStore{
		patience: cmp.Or(patience, defaultPatience),
		in:       make(chan packet), out: make(chan []byte), spare: make(chan []byte, 2), written: make(chan struct{}),
	}
	s.call, s.end = context.WithCancelCause(ctx)
	s.ctx, s.fail = context.WithCancelCause(s.call)
	go func() {
		if err := s.readAll(stream); err != nil {
			s.end(err)
		}
	}()
	go func() {
		defer close(s.written)
		for b := range s.out {
			if s.ctx.Err() != nil {
				continue
			} else if writeChunks(stream, b) != nil {
				s.end(errWorkerLeft)
				continue
			}
			select {
			case s.spare <- b[:0]:
			default:
			}
		}
	}()
	return s
}

// close comes after all other calls, and leaves the stream to the reply.
func (s *remoteStore) close() {
	s.end(ErrClosed)
	close(s.out)
	<-s.written
}

func (s *remoteStore) readAll(stream io.Reader) error {
	in := bufio.NewReaderSize(stream, chunkSize)
	// Whoever takes one packet is done with the one before.
	var packets [2]packet
	for i := 0; ; i++ {
		p := &packets[i%len(packets)]
		if isPacket, err := p.read(in); !isPacket || err != nil {
			return errWorkerLeft
		}
		if p.kind == packetProblem {
			var told problem
			_ = json.Unmarshal(p.body, &told) // It ends the call, whatever it says.
			return StoreFailure(told.err())
		}
		select {
		case s.in <- *p:
		case <-s.ctx.Done():
			return nil
		}
	}
}

// failed ends the store with err unless it has ended, and returns why it did.
func (s *remoteStore) failed(err error) error {
	s.fail(err)
	return context.Cause(s.ctx)
}

func (s *remoteStore) stalled() error {
	return s.failed(Failf(ReasonSnapshotStore, "the snapshot store has done nothing for %s", s.patience))
}

// add needs the lock. Packets wait for company unless flush is set.
func (s *remoteStore) add(ctx context.Context, flush bool, kind byte, head, rest []byte) error {
	s.pending = append(append(appendPacketHeader(s.pending, kind, len(head)+len(rest)), head...), rest...)
	if !flush && len(s.pending) < chunkSize {
		return nil
	}
	select {
	case s.out <- s.pending:
		s.renew()
		return nil
	case <-time.After(s.patience):
		return s.stalled()
	case <-ctx.Done():
	case <-s.ctx.Done():
	}
	return s.failed(context.Cause(ctx))
}

func (s *remoteStore) renew() {
	select {
	case s.pending = <-s.spare:
	default:
		s.pending = nil
	}
}

// ask sends ids, and gives take each of the answers.
func (s *remoteStore) ask(ctx context.Context, kind byte, ids []snapshot.ID, answers int, take func([]byte) error) error {
	s.mu.Lock()
	turn := s.turns.next()
	err := s.add(ctx, true, kind, appendIDs(nil, ids), nil)
	s.mu.Unlock()
	defer turn.end()
	defer context.AfterFunc(ctx, func() { s.fail(context.Cause(ctx)) })()
	if err == nil {
		err = turn.await(s.ctx)
	}
	stall := time.NewTimer(s.patience)
	defer stall.Stop()
	for ; err == nil && answers > 0; answers-- {
		// Nothing is frozen while a snapshot is committed, which may take long.
		if stall.Reset(s.patience); kind == packetRoot {
			stall.Stop()
		}
		select {
		case p := <-s.in:
			err = take(p.body)
		case <-stall.C:
			err = s.stalled()
		case <-s.ctx.Done():
			err = context.Cause(s.ctx)
		}
	}
	if err != nil {
		return s.failed(err)
	}
	return nil
}

func (s *remoteStore) Missing(ctx context.Context, ids []snapshot.ID) (missing []bool, err error) {
	err = s.ask(ctx, packetOffer, ids, 1, func(flags []byte) error {
		if len(flags) != len(ids) {
			return Failf(ReasonSnapshotStore, "the store answered for %d chunks of %d", len(flags), len(ids))
		}
		missing = slices.Grow(missing, len(flags))
		for _, flag := range flags {
			missing = append(missing, flag != 0)
		}
		return nil
	})
	return missing, err
}

func (s *remoteStore) Put(ctx context.Context, chunk snapshot.Chunk) error {
	kind := byte(packetChunk)
	if chunk.Tree {
		kind = packetPiece
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.add(ctx, false, kind, chunk.ID[:], chunk.Encoded)
}

func (s *remoteStore) Finish(ctx context.Context, root snapshot.ID) error {
	return s.ask(ctx, packetRoot, []snapshot.ID{root}, 1, func([]byte) error { return nil })
}

func (s *remoteStore) Fetch(ctx context.Context, ids []snapshot.ID, deliver func([]byte) error) error {
	return s.ask(ctx, packetWant, ids, len(ids), deliver)
}

func (s *remoteStore) Report(progress snapshot.Progress) {
	text, _ := json.Marshal(progress) // It holds only numbers.
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.add(s.ctx, true, packetProgress, text, nil) // The next call fails too.
}
