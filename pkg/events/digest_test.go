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
	assert.Equal(t, "ad6a92e2a5380b75d8c4ac5bd7b4a372", digestOf(t, events.TypeSessionWake, ""))
	assert.Equal(t, "ffefb3040a94182d6b38dd2cdecac787", digestOf(t, events.TypeExec, `{"command":"echo hi","cwd":null}`))
	assert.Equal(t, "bcf437ea6c8439de404903cb9d8b2984", digestOf(t, foreignType, `{"é":{},"b":null,"a":[-1.50,100,-0,true,false]}`))
	assert.Equal(t, "63545f3d80089c65487e0313d6d0f28d", digestOf(t, foreignType, "not json"))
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
