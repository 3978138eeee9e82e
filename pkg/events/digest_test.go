package events_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/pkg/events"
)

const foreignType = "com.example.ping"

func digestOf(t *testing.T, eventType, data string) string {
	return read(t, binary("ce-type", eventType), data).Cause.Digest
}

// Ledgers hold these values. If this test fails, a retry across an upgrade becomes id_reused.
func TestDigestsNeverChange(t *testing.T) {
	for _, c := range []struct{ digest, eventType, data string }{
		{"ad6a92e2a5380b75d8c4ac5bd7b4a372", events.TypeSessionWake, ""},
		{"ffefb3040a94182d6b38dd2cdecac787", events.TypeExec, `{"command":"echo hi","cwd":null}`},
		{"bcf437ea6c8439de404903cb9d8b2984", foreignType, `{"é":{},"b":null,"a":[-1.50,100,-0,true,false]}`},
		{"63545f3d80089c65487e0313d6d0f28d", foreignType, "not json"},
		{"265c454e4f8e79c1fe159a81668f1a74", foreignType, `"\"\\\/\b\f\n\r\t\u0000\u00e9\u2028"`},
		{"e26238dc77ee7b6ab193fb06b33cc283", foreignType, `"\ud83d\uDE00 😀"`},
		{"9ad5d655163b088523303c6596d4d305", foreignType, `"\ud800"`},
		{"e0ae2e01f0a118660cc18d0e91f22d7f", foreignType, `"\uDFFF\ud800"`},
		{"3641da18bb441f3f87657e77e39af8b4", foreignType, `"a\ud800\ud800\udc00\u0041\\ud800\n"`},
		{"bfe4fcd6a9505d198cf2b9e92ece4d73", foreignType, `{"\udc00":1,"\ufffd":2,"😀":3,"\uffff":4}`},
		{"a02310fbd64244d07e309b9eff13009d", foreignType, `{"a":1,"b":0,"\u0061":2}`},
		{"b0b0530fef84534f140cb850fc86147f", foreignType, `{"b":1,"B":2,"":3,"ab":4,"a":{"z":null,"y":[]}}`},
		{"38d1b4c0764d8c5ff802a06c984920fe", foreignType, `[0,-0.0,0e9,1E+2,100e-2,0.00120,9007199254740993,1e400]`},
		{"c1a13fcc9622a244d6eb02da20bdad4c", foreignType, `[1E99999999999,-0e-99999999999]`},
		{"53fabc0e2be438e08400f6c14d992867", foreignType, ` [ [ { } , [ ] ] , { "]" : "}" } ] `},
		{"20fbc2158a61b5fd4532eb4d5a3e2a21", foreignType, `null`},
		{"ecc671b13f21f2b4f713437a071a91a9", foreignType, `[1,]`},
		{"b9763dc756a81b46810600aa391cc24d", foreignType, `1 2`},
		{"835b3bd79abc8bc2a57f8505f1ddee88", events.TypeExec, `{"command":"a","command":null,"env":{"A":null}}`},
		{"dda9d2886483d6e9672bc8b1cf2ef730", events.TypeExec, `{"stdinObject":{"size":1,"name":"n","x":{"name":null},"y":null}}`},
		{"eab14d5588672dbd22964c7a9f9f76cf", events.TypeExec, `{"stdinObject":[{"name":"n"}]}`},
		{"6edcb9b6efcef9199db773a1d7626aa3", events.TypeFileWrite, `{"object":{"name":"n","a":null}}`},
		{"75bcc9bf7d8cac29964c8c30f733ae69", events.TypeExec, `[{"a":null}]`},
		{"20fbc2158a61b5fd4532eb4d5a3e2a21", foreignType, "\ufeff{}\r\n"},
		{"409c610cbedfb7246ba5cd605913e209", foreignType, "\ufeff\ufeff{}"},
		{"c9a04cb043e06280221c78ca872b2cbc", foreignType, strings.Repeat(`{"a":[`, 16) + strings.Repeat("]}", 16)},
	} {
		assert.Equal(t, c.digest, digestOf(t, c.eventType, c.data), c.data)
	}
}

func TestInputThatIsUploadedAgainIsTheSameWork(t *testing.T) {
	with := func(name, digit string) string {
		return digestOf(t, events.TypeExec, `{"command":"cat","stdinObject":{"name":"`+name+`","size":1,"sha256":"`+strings.Repeat(digit, 64)+`"}}`)
	}
	assert.Equal(t, with("first", "0"), with("second", "0"))
	assert.NotEqual(t, with("first", "0"), with("first", "1"))
}

func TestDigestsTellDataApart(t *testing.T) {
	seen := map[string]string{digestOf(t, foreignType+"2", "{}"): "another type"}
	for _, data := range []string{
		`{}`, `[]`, `""`, `0`, `1`, `-1`, `10`, `0.1`, `"1"`, `"1e0"`, `true`, `"t"`, `t`, `[null]`,
		`9007199254740992`, `9007199254740993`, `1e99999999999`, `2e99999999999`,
		`["a","b"]`, `["b","a"]`, `["ab"]`, `[["a"],"b"]`, `[["a","b"]]`, `{"a":"b"}`, `{"a":null}`,
		`{"a":1,"a":2}`, `{"a":2,"a":1}`, `"\ud800"`, `"\ud801"`, `"\ufffd"`, "\xff", "\xfe",
	} {
		digest := digestOf(t, foreignType, data)
		assert.NotContains(t, seen, digest, "%s and %s", data, seen[digest])
		seen[digest] = data
	}
}

// Work for each half would let one producer slow everyone.
func TestHalvesOfSurrogatePairsCostNoAllocations(t *testing.T) {
	const halves = 10_000
	data := `{"command":"` + strings.Repeat(`\ud800`, halves) + `"}`
	assert.Less(t, testing.AllocsPerRun(1, func() { digestOf(t, events.TypeExec, data) }), halves/10.0)
}
