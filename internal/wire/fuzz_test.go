package wire

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
)

// hang is longer than any input may take: every fuzzed peer ends by hanging up.
const hang = time.Minute

var (
	keyPattern    = regexp.MustCompile(`^[0-9a-f]{32}$`)
	reasonPattern = regexp.MustCompile(`^[a-z_]{0,40}$`)
)

func sampleItems() []byte {
	return frames(
		&OutboxItem{Offset: 1, Key: testKey, Output: &Output{Stderr: true, Offset: 7, Data: []byte("hi\xff")}},
		&OutboxItem{Offset: 2, Key: testKey, Outcome: &Outcome{Outcome: Failed, Reason: "signal", Message: "m", Command: &CommandOutcome{ExitCode: new(137), Signal: "SIGKILL", StdoutTail: []byte("a")}}},
		&OutboxItem{Offset: 5, Key: testKey, Outcome: &Outcome{Outcome: OK, File: &FileOutcome{Size: 1, Mode: 0o644, Content: []byte("x")}}},
		&OutboxItem{Offset: 9, Key: testKey, Outcome: &Outcome{Outcome: OK, File: &FileOutcome{Entries: []Entry{{Path: "a/b", Type: "symlink", Target: "c", Modified: time.Unix(1e9, 0).UTC()}}}}},
		&OutboxItem{Offset: 10, Event: []byte(testEvent)},
		&OutboxItem{Offset: 11, Key: testKey, Event: []byte(testEvent)},
		&OutboxItem{Offset: 12, Key: testKey, Outcome: &Outcome{Outcome: OK, Reply: []byte(`{"said":"hi"}`)}},
	)
}

func muxFrame(kind, flags, stream byte, body []byte) []byte {
	h := header{1: kind, 3: flags, 7: stream, 10: byte(len(body) >> 8), 11: byte(len(body))}
	return append(h[:], body...)
}

func wellFormed(r OutboxItem) bool {
	switch {
	case count(r.Output != nil, r.Outcome != nil, r.Event != nil) != 1:
		return false
	case r.Event != nil:
		return len(r.Event) <= MaxEvent && (r.Key == "" || keyPattern.MatchString(r.Key))
	case r.Outcome != nil && (!reasonPattern.MatchString(r.Outcome.Reason) || r.Outcome.Reply != nil && !json.Valid(r.Outcome.Reply)):
		return false
	}
	return keyPattern.MatchString(r.Key)
}

// FuzzWorkerEnd has a runner send anything, at each layer. The worker must not panic or hang,
// and must pass on only what is well formed.
func FuzzWorkerEnd(f *testing.F) {
	const inAnswer, underYamux, inOutbox, inReply = 0, 1, 2, 3
	f.Add(uint8(inAnswer), goodAnswer)
	f.Add(uint8(inAnswer), opening(&answer{Version: 1, Welcome: &Welcome{Journal: "j"}}))
	f.Add(uint8(inAnswer), opening(&answer{Problem: problemOf(ErrFenced)}))
	f.Add(uint8(underYamux), append(heartbeat[:], muxFrame(typeData, flagACK, 1, sampleItems())...))
	f.Add(uint8(underYamux), append(muxFrame(typeData, flagSYN, 2, nil), fencedNotice[:]...))
	f.Add(uint8(inOutbox), sampleItems())
	f.Add(uint8(inReply), frames(&reply{More: true, Data: []byte("data")}, &reply{Quiesced: true}))
	f.Add(uint8(inReply), frames(&reply{Problem: problemOf(Failf("disk_full", "no room"))}))
	f.Fuzz(func(t *testing.T, layer uint8, data []byte) {
		s := script{answer: goodAnswer, reply: frames(&reply{}), hangUp: make(chan struct{})}
		*[]*[]byte{&s.answer, &s.raw, &s.items, &s.reply}[layer%4] = data
		ctx, cancel := context.WithTimeout(t.Context(), hang)
		defer cancel()
		check := func(err error) {
			if failure, ok := errors.AsType[*Failure](err); ok && (!reasonPattern.MatchString(failure.Reason) || len(failure.Message) > MaxMessage) {
				t.Fatalf("passed on the failure %+v", *failure)
			}
			if ctx.Err() != nil || errors.Is(err, ErrSilent) {
				t.Fatal("hung")
			}
		}
		c, welcome, err := Attach(ctx, s.dial(), testHello)
		if check(err); err != nil {
			return
		}
		defer c.Close()
		for _, key := range welcome.Known {
			if !keyPattern.MatchString(key) {
				t.Fatalf("passed on the known key %q", key)
			}
		}
		if layer%4 == inReply {
			check(c.Start(ctx, Work{Key: testKey, Exec: &Exec{Argv: []string{"true"}}}))
			check(c.Upload(ctx, testKey, strings.NewReader("abc"), 3, testSum))
			content, err := c.Download(ctx, testKey)
			if err == nil {
				_, err = io.Copy(io.Discard, content)
			}
			check(err)
		}
		close(s.hangUp)
		var last *OutboxItem
		for r := range c.Outbox() {
			text, err := AppendOutboxItem(nil, r)
			if err != nil || len(text) > 900<<10 && r.Event == nil || !wellFormed(r) || last != nil && r.Offset <= last.Offset {
				t.Fatalf("passed on the item %s (%v)", text, err)
			}
			last = &r
			c.Ack(r.Offset)
		}
		if check(c.Err()); c.Err() == nil {
			t.Fatal("the items ended with no error")
		}
	})
}

// FuzzRunnerEnd has a worker send anything, at each layer. Serve must not panic, must hand the
// attachment only what is well formed, and must return once the worker hangs up.
func FuzzRunnerEnd(f *testing.F) {
	const inGreeting, underYamux, inStream = 0, 1, 2
	f.Add(uint8(inGreeting), goodGreeting)
	f.Add(uint8(inGreeting), opening(&greeting{Versions: []int{9}, Hello: testHello}))
	f.Add(uint8(inGreeting), opening(&greeting{Versions: versions, Hello: Hello{Owner: "o", Setup: testSetup}}))
	for _, call := range [][]byte{
		frames(&request{Op: opStart, Work: &Work{Key: testKey, Turn: &Turn{Event: []byte(testEvent), Timeout: 1, MaxOutput: 1}}}),
		frames(&request{Op: opOutbox}, &request{Ack: 4}),
		frames(&request{Op: opStart, Work: &Work{Key: testKey, Exec: &Exec{Argv: []string{"cat"}, Env: map[string]string{"A": "b"}, Stdin: []byte("in"), Timeout: 1}}}),
		frames(&request{Op: opStart, Work: &Work{Key: testKey, File: &File{Op: FileWrite, Path: "f", Content: []byte("x"), Mode: new(uint32(0o600)), Length: new(int64(1))}}}),
		frames(&request{Op: opCancel, Key: testKey, Ack: 2}),
		frames(&request{Op: opQuiesce}),
		append(frames(&request{Op: opUpload, Key: testKey, Size: 3, Checksum: testSum}), "abc"...),
		frames(&request{Op: opDownload, Key: testKey}),
	} {
		f.Add(uint8(inStream), call)
		f.Add(uint8(underYamux), append(muxFrame(typeData, flagSYN, 1, call), heartbeat[:]...))
	}
	f.Fuzz(func(t *testing.T, layer uint8, data []byte) {
		attachment := newFake()
		attachment.outbox <- OutboxItem{Offset: 1, Key: testKey, Outcome: &Outcome{Outcome: OK}}
		conn, served := serveFake(attachment)
		if layer%3 != inGreeting {
			must(conn.Write(goodGreeting))
			if err := readOpening(conn, &answer{}); err != nil {
				t.Fatal(err)
			}
		}
		if layer%3 == inStream {
			session := must(yamux.Client(conn, plainYamux()))
			stream := must(session.OpenStream())
			_, _ = stream.Write(data)
			_ = stream.Close()
			_, _ = io.Copy(io.Discard, stream)
		} else {
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			_, _ = conn.Write(data)
		}
		_ = conn.Close()
		select {
		case err := <-served:
			if err == nil || errors.Is(err, ErrSilent) {
				t.Fatalf("Serve returned %v", err)
			}
		case <-time.After(hang):
			t.Fatal("hung")
		}
	})
}
