package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/pkg/events"
)

// deletionLag is for NATS to begin on a deletion that it has been asked for. Once it has, it reports none of that object.
const deletionLag = 200 * time.Millisecond

// room is what is known beforehand of how large a file may be. The session has the last word.
type room struct{ limit, free int64 }

// CheckFileSize returns the [*ResultError] that a file of this size is bound to get, so that it
// need not be sent first. [Session.WriteFile] does this itself if it can tell its content's size.
func (s *Session) CheckFileSize(ctx context.Context, size int64) error {
	if size <= maxInline {
		return nil
	}
	_, err := s.roomFor(ctx, size)
	return err
}

// roomFor fails if there is none.
func (s *Session) roomFor(ctx context.Context, size int64) (room, error) {
	r, err := s.room(ctx)
	if err == nil && size > r.free && size <= r.limit && await.Sleep(ctx, deletionLag) {
		r, err = s.room(ctx)
	}
	return r, cmp.Or(err, r.check(size))
}

func (r room) check(size int64) error {
	switch {
	case size > r.limit:
		return rejection(events.ReasonTooLarge, "the file would have at least %d bytes and the limit is %d", size, r.limit)
	case size > r.free:
		return rejection(events.ReasonQuota, "the file has at least %d bytes, and the tenant's storage budget has room for %d", size, r.free)
	}
	return nil
}

func rejection(reason, format string, args ...any) error {
	return &ResultError{events.Result{Outcome: events.OutcomeRejected, Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

func (s *Session) room(ctx context.Context) (room, error) {
	r := room{math.MaxInt64, math.MaxInt64}
	stream, err := s.client.objectStream(ctx)
	if err != nil {
		return r, err
	}
	info := stream.CachedInfo()
	if info.Config.MaxBytes > 0 {
		r.free = max(0, info.Config.MaxBytes-int64(info.State.Bytes))
	}
	var sizes api.FileSizes
	if json.Unmarshal([]byte(info.Config.Metadata[api.FileSizesKey]), &sizes) == nil && len(sizes) > 0 {
		r.limit = s.limitAmong(ctx, sizes)
	}
	return r, nil
}

// limitAmong returns the limit of the session's profile, or the highest if that is not known.
func (s *Session) limitAmong(ctx context.Context, sizes api.FileSizes) int64 {
	all := slices.Collect(maps.Values(sizes))
	if slices.Min(all) < slices.Max(all) {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		status, err := s.Status(ctx)
		if limit, has := sizes[status.Profile]; err == nil && has && !status.State.Ends() {
			return limit
		}
	}
	return slices.Max(all)
}

// unread returns how much a reader has left, or zero if it cannot tell.
func unread(content io.Reader) int64 {
	switch content := content.(type) {
	case interface{ Len() int }:
		return int64(content.Len())
	case *os.File:
		if info, err := content.Stat(); err == nil && info.Mode().IsRegular() {
			if at, err := content.Seek(0, io.SeekCurrent); err == nil {
				return info.Size() - at
			}
		}
	}
	return 0
}

// roomReader fails as soon as its content is over the limit.
type roomReader struct {
	io.Reader
	room room
	read int64
}

func (r *roomReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.read += int64(n); r.read > r.room.limit {
		return 0, r.room.check(r.read)
	}
	return n, err
}

// putFile stores a file that starts with head and goes on with rest.
func (s *Session) putFile(ctx context.Context, head []byte, rest io.Reader, name, folder string) (events.Object, error) {
	room, err := s.roomFor(ctx, int64(len(head))+unread(rest))
	if err != nil {
		return events.Object{}, err
	}
	return s.putObject(ctx, &roomReader{Reader: io.MultiReader(bytes.NewReader(head), rest), room: room}, name, folder)
}
