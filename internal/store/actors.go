package store

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// A tenant's producer can set any header, and publishes to the same subjects as the gateway. So a
// service that vouches for an actor signs it, with the subject and body of that one message.

const (
	actorHeader     = "Lullwake-Actor"
	signatureHeader = "Lullwake-Signature"
	// actorKeyName is in the bucket of tickets, which no tenant can read.
	actorKeyName = "actors"
	// actorKeyAge is how long a process may go on signing with a key that NATS has lost.
	actorKeyAge = 10 * time.Second

	maxActorName, maxClaimed = 200, 100
)

type actorKey struct {
	record.Stamp
	Key []byte `json:"key"`
}

// heldKey is a process's copy of the key.
type heldKey struct {
	sync.Mutex
	key    []byte
	readAt time.Time
}

// signingKey waits for NATS only the first time.
func (s *Store) signingKey(ctx context.Context) ([]byte, error) {
	s.actorKey.Lock()
	key, old := s.actorKey.key, time.Since(s.actorKey.readAt) > actorKeyAge
	if old {
		s.actorKey.readAt = time.Now()
	}
	s.actorKey.Unlock()
	if key == nil {
		return s.readActorKey(ctx)
	}
	if old {
		go func() { _, _ = s.readActorKey(context.WithoutCancel(ctx)) }() // The one that is held serves meanwhile.
	}
	return key, nil
}

// readActorKey makes the key if there is none.
func (s *Store) readActorKey(ctx context.Context) ([]byte, error) {
	var stored actorKey
	err := s.load(ctx, tickets, actorKeyName, &stored)
	if len(stored.Key) == 0 && (err == nil || stored.Revision != 0 && !Passing(err)) {
		stored.Key = []byte(rand.Text())
		err = s.save(ctx, tickets, actorKeyName, &stored)
	}
	if errors.Is(err, ErrConflict) {
		return s.readActorKey(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("the key that signs who has asked: %w", err)
	}
	s.actorKey.Lock()
	defer s.actorKey.Unlock()
	s.actorKey.key, s.actorKey.readAt = stored.Key, time.Now()
	return stored.Key, nil
}

func signature(key []byte, subject, actor string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(subject + " " + actor + " "))
	mac.Write(body)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// Vouch says on a message who has asked for it. Its subject and body must not change afterwards.
func (s *Store) Vouch(ctx context.Context, msg *nats.Msg, actor events.Actor) error {
	key, err := s.signingKey(ctx)
	if err != nil {
		return err
	}
	data, _ := events.Marshal(clipActor(actor)) // an Actor always encodes
	encoded := base64.RawURLEncoding.EncodeToString(data)
	if msg.Header == nil {
		msg.Header = nats.Header{}
	}
	msg.Header.Set(actorHeader, encoded)
	msg.Header.Set(signatureHeader, signature(key, msg.Subject, encoded, msg.Data))
	return nil
}

func clipActor(actor events.Actor) events.Actor {
	actor.Name, actor.Claimed = record.ClipTo(headerValue(actor.Name), maxActorName), record.ClipTo(headerValue(actor.Claimed), maxClaimed)
	return actor
}

// ActorOf says who has asked for a message. One that no service has vouched for came straight to NATS.
func (s *Store) ActorOf(ctx context.Context, msg *Message) (actor events.Actor, err error) {
	encoded, given := msg.Header.Get(actorHeader), msg.Header.Get(signatureHeader)
	// The key that is held may have been replaced.
	for _, find := range []func(context.Context) ([]byte, error){s.signingKey, s.readActorKey} {
		if given == "" {
			break
		}
		key, err := find(ctx)
		if err != nil {
			return actor, err
		}
		if hmac.Equal([]byte(given), []byte(signature(key, msg.Subject, encoded, msg.Data))) {
			data, err := base64.RawURLEncoding.DecodeString(encoded)
			return actor, errors.Join(err, json.Unmarshal(data, &actor))
		}
	}
	return clipActor(events.Actor{Via: events.ViaNATS, Claimed: msg.Header.Get(events.ClientHeader)}), nil
}

// ActorOfRequest is [Store.ActorOf] for a message that is not stored.
func (s *Store) ActorOfRequest(ctx context.Context, msg *nats.Msg) (events.Actor, error) {
	return s.ActorOf(ctx, &Message{Subject: msg.Subject, Header: msg.Header, Data: msg.Data})
}
