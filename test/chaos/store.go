package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness/s3"
)

// Only the product's own code can read a snapshot, so this file uses that.

const verifyInterval = 10 * time.Second

func (s *system) startStore(ctx context.Context, dir string) (url string, err error) {
	const name = "store"
	server, err := s3.Open(ctx, filepath.Join(dir, name))
	if err != nil {
		return "", err
	}
	disk := s.serverDisk(name)
	address, err := s.network.publish(storeAddress, server.Address)
	if err := errors.Join(err, disk.mount(), os.Symlink(disk.path(), filepath.Join(dir, name, "data"))); err != nil {
		return "", err
	}
	s.store = &process{name: name, logPath: server.LogPath(), launch: server.Start}
	s.undo = append(s.undo, server.Close, s.store.kill)
	s.storeKeys, url = server.Env(), server.URL("chaos")
	for _, pair := range s.storeKeys {
		variable, value, _ := strings.Cut(pair, "=")
		if err := os.Setenv(variable, value); err != nil {
			return "", err
		}
	}
	if s.bucket, err = bucket.Open(url); err != nil {
		return "", err
	}
	return strings.Replace(url, server.Address, address, 1), s.store.start(ctx)
}

func (s *system) openVault(ctx context.Context) error {
	streams, err := store.Open(ctx, s.js.Conn())
	if err == nil {
		s.vault = vault.New(vault.NewCatalog(streams.Snapshots()), s.bucket, vault.Options{})
	}
	return err
}

// followStore reads every committed snapshot again and again, beside the faults and the collector.
func (r *run) followStore(ctx context.Context) {
	for pause(ctx, verifyInterval) {
		// Any other error may be a fault's doing.
		if err := r.verify(ctx); errors.Is(err, snapshot.ErrCorrupt) || errors.Is(err, snapshot.ErrMissing) {
			r.history.locked(func() { r.history.noted = append(r.history.noted, Violation{unreadable, "the store", err.Error()}) })
		}
	}
}

func (r *run) verify(ctx context.Context) error {
	sound, err := r.vault.Verify(ctx)
	listed := map[string]bool{}
	for object, failure := range r.bucket.List(ctx, "") {
		if failure != nil {
			return errors.Join(err, failure)
		}
		listed[object.Key] = true
	}
	r.history.locked(func() {
		h := r.history
		for key := range h.objects {
			if !listed[key] {
				h.collected++
			}
		}
		h.objects, h.verified = listed, h.verified+sound
	})
	return err
}

// checkStore is for when the faults are over. Every snapshot that was not deleted must be there, and whole.
func (r *run) checkStore(ctx context.Context) (violations []Violation) {
	var err error
	if !r.patiently(ctx, func() bool {
		err = r.verify(ctx)
		for _, k := range r.history.kept {
			_, missing := r.vault.Find(ctx, events.Address{Tenant: tenant}, k.id, false)
			err = errors.Join(err, missing)
		}
		return err == nil || !pause(ctx, time.Second)
	}) || err != nil {
		return []Violation{{unreadable, "the store", fmt.Sprint(err)}}
	}
	return nil
}

func (r *run) deleteSnapshot(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	_ = retry(ctx, func(ctx context.Context) error { // One that stays is only read again.
		if _, err := r.vault.Delete(ctx, events.Address{Tenant: tenant}, id, false); !vault.IsNotFound(err) {
			return err
		}
		return nil
	})
}

// sleepsLeft names the snapshots that are kept for sessions to sleep as.
func (r *run) sleepsLeft(ctx context.Context) (names []string, err error) {
	for _, s := range r.history.sessions {
		sleeps, err := r.vault.Sleeps(ctx, events.Address{Tenant: tenant, Session: s.name})
		if err != nil {
			return nil, err
		}
		for _, sleep := range sleeps {
			names = append(names, fmt.Sprintf("snapshot %s of %s", sleep.ID, s.name))
		}
	}
	return names, nil
}
