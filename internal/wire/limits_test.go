package wire

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestViolationsEndTheAttachment(t *testing.T) {
	output := func(offset uint64, o Output) []byte {
		return frames(&OutboxItem{Offset: offset, Key: testKey, Output: &o})
	}
	outcome := func(o Outcome) script { return script{items: frames(&OutboxItem{Key: testKey, Outcome: &o})} }
	command := func(c CommandOutcome) script { return outcome(Outcome{Outcome: OK, Command: &c}) }
	file := func(f FileOutcome) script { return outcome(Outcome{Outcome: OK, File: &f}) }
	entry := func(e Entry) script { return file(FileOutcome{Entries: []Entry{e}}) }
	welcome := func(w *Welcome) script { return script{answer: opening(&answer{Version: 1, Welcome: w})} }
	x := []byte("x")
	for name, s := range map[string]script{
		"another protocol":   {answer: []byte("sh: 1: not found\n")},
		"no welcome":         welcome(nil),
		"journal id":         welcome(&Welcome{Journal: "a.b"}),
		"known key":          welcome(&Welcome{Journal: "j", Known: []string{"*"}}),
		"known count":        welcome(&Welcome{Journal: "j", Known: slices.Repeat([]string{testKey}, MaxKnown+1)}),
		"opened stream":      {raw: muxFrame(typeData, flagSYN, 2, nil)},
		"ping":               {raw: muxFrame(typePing, flagSYN, 0, nil)},
		"huge mux frame":     {raw: []byte{0, 0, 0, 0, 0, 0, 0, 9, 0xff, 0, 0, 0}},
		"huge frame":         {items: []byte{0xff, 0xff, 0xff, 0xff}},
		"not JSON":           {items: []byte("\x00\x00\x00\x05\x00\x00\x00\x01x")},
		"key":                {items: frames(&OutboxItem{Key: strings.ToUpper(testKey), Output: &Output{Data: x}})},
		"empty item":         {items: frames(&OutboxItem{Key: testKey})},
		"repeated offset":    {items: append(output(5, Output{Data: x}), output(5, Output{Data: x})...)},
		"long output":        {items: output(1, Output{Data: make([]byte, MaxOutputData+1)})},
		"negative offset":    {items: output(1, Output{Offset: -1, Data: x})},
		"outcome name":       outcome(Outcome{Outcome: "rejected"}),
		"reason":             outcome(Outcome{Outcome: Failed, Reason: "a\nb"}),
		"message":            outcome(Outcome{Outcome: Failed, Message: strings.Repeat("x", MaxMessage+1)}),
		"command and file":   outcome(Outcome{Outcome: OK, Command: &CommandOutcome{}, File: &FileOutcome{}}),
		"tail":               command(CommandOutcome{StderrTail: make([]byte, MaxTail+1)}),
		"exit code":          command(CommandOutcome{ExitCode: new(256)}),
		"signal":             command(CommandOutcome{Signal: "\x1b[2J"}),
		"content":            file(FileOutcome{Content: make([]byte, MaxInline+1)}),
		"content and list":   file(FileOutcome{Content: x, Entries: []Entry{{Path: "a", Type: "dir"}}}),
		"long listing":       file(FileOutcome{Entries: slices.Repeat([]Entry{{Path: "a", Type: "dir"}}, 6000)}),
		"entry that escapes": entry(Entry{Path: "a/../../b", Type: "file"}),
		"absolute entry":     entry(Entry{Path: "/a", Type: "file"}),
		"entry type":         entry(Entry{Path: "a", Type: "door"}),
		"entry mode":         entry(Entry{Path: "a", Type: "file", Mode: 1 << 20}),
		"output with no key": {items: frames(&OutboxItem{Output: &Output{Data: x}})},
		"event's key":        {items: frames(&OutboxItem{Key: "*", Event: x})},
		"long event":         {items: frames(&OutboxItem{Event: make([]byte, MaxEvent+1)})},
		"reply not JSON":     outcome(Outcome{Outcome: OK, Reply: x}),
		"reply not UTF-8":    outcome(Outcome{Outcome: OK, Reply: []byte("\"\xff\"")}),
		"reply that swells":  outcome(Outcome{Outcome: OK, Reply: []byte(`"` + strings.Repeat("<", MaxReply/2) + `"`)}),
		"reply and command":  outcome(Outcome{Outcome: OK, Reply: []byte("1"), Command: &CommandOutcome{}}),
		"failure reason":     {reply: frames(&reply{Problem: &problem{Kind: kindFailure, Reason: "Bad"}})},
		"failure message":    {reply: frames(&reply{Problem: &problem{Kind: "error", Message: strings.Repeat("x", MaxMessage+1)}})},
	} {
		t.Run(name, func(t *testing.T) {
			if s.answer == nil {
				s.answer = goodAnswer
			}
			if s.reply == nil {
				s.hangUp = make(chan struct{})
				close(s.hangUp)
			}
			c, _, err := Attach(t.Context(), s.dial(), testHello)
			if err == nil {
				defer c.Close()
				if s.reply != nil {
					require.ErrorIs(t, c.Start(t.Context(), testWork), ErrViolation)
				}
				for r := range c.Outbox() {
					require.EqualValues(t, 5, r.Offset, "only the one good item is passed on")
				}
				err = c.Err()
			}
			require.ErrorIs(t, err, ErrViolation)
		})
	}
}

func TestLargestOutcomesFitInAnEvent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	message, content := strings.Repeat("\x01", MaxMessage), strings.Repeat("\x01", MaxInline)
	results := []events.Result{{Content: events.Content{Text: &content}}, {Reply: []byte(`"` + strings.Repeat("a", MaxReply-2) + `"`)}}
	require.NoError(t, CheckReply(results[1].Reply))
	for _, letter := range []string{"a", "\x01", "<", `"`, "\xff", "\u2028", "😀"} {
		for _, longest := range []int{1, 20, 2000} {
			var f FileOutcome
			var r events.Result
			for cost := 0; ; {
				text := func() string { return strings.Repeat(letter, 1+random.IntN(longest)) }
				e := Entry{Path: text(), Type: "symlink", Size: math.MaxInt64, Mode: 0o7777, Target: text(), Modified: time.Unix(1e9, 1).In(time.FixedZone("", 3600))}
				if cost += e.Cost(); cost > MaxListing {
					break
				}
				f.Entries = append(f.Entries, e)
				r.Entries = append(r.Entries, events.Entry{Path: e.Path, Name: path.Base(e.Path), Type: e.Type, Size: e.Size, Mode: events.Mode(e.Mode), Modified: e.Modified, Target: e.Target})
			}
			item := OutboxItem{Key: testKey, Outcome: &Outcome{Outcome: OK, Message: message, File: &f}}
			require.NoError(t, item.Validate())
			require.Less(t, len(frames(&item)), maxItemFrame)
			results = append(results, r)
		}
	}
	const envelope = 100 << 10
	for _, r := range results {
		r.Message = message
		require.Less(t, len(must(json.Marshal(r))), 900<<10-envelope)
	}
}

func TestDamagedFramesAreRefusedOrStable(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	accepted := 0
	for range 5000 {
		b := sampleItems()
		for range random.IntN(3) {
			b[random.IntN(len(b))] = byte(random.Int())
		}
		for in := bytes.NewReader(b); ; accepted++ {
			var r OutboxItem
			if readFrame(in, maxItemFrame, &r) != nil || r.Validate() != nil {
				break
			}
			require.Equal(t, r, must(DecodeOutboxItem(must(AppendOutboxItem(nil, r)))))
		}
	}
	require.Greater(t, accepted, 5000)
	require.Less(t, accepted, 7*5000)
}

func TestLongMessageKeepsItsCause(t *testing.T) {
	f := Failf("not_found", "cannot read %s: no such file", strings.Repeat("€\xff", 5000))
	require.LessOrEqual(t, len(f.Message), MaxMessage)
	require.Regexp(t, "^cannot read .*….*: no such file$", f.Message)
	require.Equal(t, f.Message, strings.ToValidUTF8(f.Message, ""))
}

func TestAChecksumHasOneOfTwoLengths(t *testing.T) {
	for length := range 70 {
		require.Equal(t, length == 16 || length == 64, isChecksum(strings.Repeat("a", length)), length)
	}
}
