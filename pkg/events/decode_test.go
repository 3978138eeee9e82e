package events_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

type message struct {
	header header
	body   string
}

const (
	execData = `{"command":"echo é+<&>","timeout":90}`
	expiry   = `"expirytime":"2030-01-02T15:04:05Z"`
	dataJSON = `"data":` + execData
)

var data64 = `"data_base64":"` + base64.StdEncoding.EncodeToString([]byte(execData)) + `"`

func expiring(pairs ...string) header {
	return binary(append([]string{"ce-expirytime", "2030-01-02T15:04:05Z"}, pairs...)...)
}

var sameExec = map[string]message{
	"content type":                      {header{"Content-Type": {events.ContentType}}, structured("exec", expiry, dataJSON)},
	"content type in capitals":          {header{"CONTENT-TYPE": {"Application/CloudEvents+JSON; charset=UTF-8"}}, structured("exec", expiry, dataJSON)},
	"plain JSON content type":           {header{"content-type": {"application/json"}}, structured("exec", expiry, dataJSON)},
	"content type outranks ce- headers": {binary("ce-id", "other", "Content-Type", events.ContentType), structured("exec", expiry, dataJSON)},
	"+json data":                        {nil, structured("exec", expiry, dataJSON, `"datacontenttype":"application/vnd.acme+json; charset=utf-8"`)},
	"text/json data":                    {nil, structured("exec", expiry, dataJSON, `"datacontenttype":"TEXT/JSON"`)},
	"data_base64":                       {nil, structured("exec", expiry, data64)},
	"data_base64 with a type":           {nil, structured("exec", data64, expiry, `"datacontenttype":"application/json"`)},
	"data_base64, null data":            {nil, structured("exec", expiry, data64, `"data":null`)},
	"null attributes":                   {nil, structured("exec", expiry, dataJSON, `"subject":null,"time":null,"datacontenttype":null,"profile":null,"data_base64":null`)},
	"null field":                        {nil, structured("exec", expiry, `"data":{"command":"echo é+<&>","cwd":null,"timeout":90}`)},
	"byte-order mark":                   {nil, "\ufeff" + structured("exec", expiry, dataJSON)},
	"CRLF":                              {nil, strings.ReplaceAll(structured("exec", expiry, dataJSON), ",", " ,\r\n\t") + "\r\n"},
	"order, escapes, numbers":           {nil, structured("exec", `"d\u0061ta":{"timeout":9.0e1,"comm\u0061nd":"echo \u00e9+\u003c\u0026\u003E"}`, expiry)},
	"time with an offset":               {nil, structured("exec", dataJSON, `"time":"2026-01-01T00:00:00.123456789123-08:00","expirytime":"2030-01-02T20:34:05.000+05:30"`)},
	"time in lower case":                {nil, structured("exec", dataJSON, `"time":"2016-12-31T23:59:60Z","expirytime":"2030-01-02t15:04:05z"`)},
	"other extensions":                  {nil, structured("exec", expiry, dataJSON, `"dataschema":"URN:a b#","n":-2147483648,"b":true,"s":""`)},
	"binary":                            {expiring(), execData},
	"binary, Content-Type":              {expiring("Content-Type", "application/json; charset=utf-8"), execData},
	"binary, both types":                {expiring("Content-Type", "text/plain", "ce-datacontenttype", "application/a+json"), execData},
	"binary, mark and CRLF":             {expiring(), "\ufeff" + execData + "\r\n"},
	"binary, encoded values":            {expiring("ce-id", "%31", "ce-source", `"m\e"`, "ce-expirytime", "2030-01-02T16%3a04%3A05+01:00"), execData},
	"binary, other headers":             {expiring("Nats-Msg-Id", "x", "traceparent", "hop", "CE-ID", "1"), execData},
	"binary, any case": {header{
		"CE-SPECVERSION": {"1.0"}, "Ce-Id": {" 1 "}, "cE-sOURCE": {"me"}, "Ce-Type": {events.TypeExec}, "Ce-ExpiryTime": {"2030-01-02T15:04:05Z"},
	}, execData},
}

func TestEveryFormGivesTheSameInput(t *testing.T) {
	clean := read(t, nil, structured("exec", expiry, dataJSON))
	require.Equal(t, &events.Exec{
		Command: events.Command{Line: "echo é+<&>"}, Timeout: new(events.Duration(90 * time.Second)),
	}, clean.Request)
	require.Equal(t, time.Date(2030, 1, 2, 15, 4, 5, 0, time.UTC), clean.Expires)

	for name, m := range sameExec {
		t.Run(name, func(t *testing.T) {
			in := read(t, m.header, m.body)
			assert.Equal(t, meaning(clean), meaning(in))
			assert.NoError(t, in.Event.Validate(), "sdk-go's own check")
		})
	}
}

func TestHeaderValuesAreDecodedOnce(t *testing.T) {
	for sent, want := range map[string]string{
		"a%20b+c":     "a b+c",
		"%E2%82%ac":   "€",
		"%2520":       "%20",
		`"a \"b\" c"`: `a "b" c`,
		"%22a%22":     `"a"`,
		`"`:           `"`,
		// As the SDKs send them, with no encoding.
		"100%":  "100%",
		"a b €": "a b €",
	} {
		assert.Equal(t, want, read(t, binary("ce-id", sent), "").Cause.ID, sent)
	}
}

func TestIDAndSourceAreKeptExactly(t *testing.T) {
	for _, s := range []string{"my agent", "HTTP://Host/é?q#", " padded ", "urn:a:b", "/a%2fb", "//"} {
		in := read(t, nil, fmt.Sprintf(`{"specversion":"1.0","type":"t","id":%q,"source":%[1]q}`, s))
		assert.Equal(t, s, in.Cause.ID)
		assert.Equal(t, s, in.Cause.Source)
		assert.Equal(t, s, in.Event.Clone().Source())
	}
}

func withExtensions(n int) (string, header) {
	var members, pairs []string
	for i := range n {
		members = append(members, fmt.Sprintf(`"x%d":1`, i))
		pairs = append(pairs, fmt.Sprintf("ce-x%d", i), "1")
	}
	return structured("exec", members...), binary(pairs...)
}

type fault struct {
	message
	cause string
}

func faults() []fault {
	body := func(s, cause string) fault { return fault{message{nil, s}, cause} }
	member := func(s, cause string) fault { return body(structured("exec", s), cause) }
	head := func(h header, cause string) fault { return fault{message{h, "{}"}, cause} }
	long := strings.Repeat("a", events.MaxAttributeSize+1)
	crowded, crowdedHeader := withExtensions(events.MaxAttributes - 3)
	flooded, floodedHeader := withExtensions(2 * events.MaxAttributes)
	return []fault{
		body("", "the message is empty"),
		body("hello", `is not JSON: unexpected 'h' at byte 1`),
		body("{“id”}", `unexpected '\u201c' at byte 2`),
		body(`{"id":"1`, "it ends too early"),
		body(structured("exec")+structured("exec"), "unexpected '{'"),
		body("["+structured("exec")+"]", "must be an object, not an array"),
		body("\xff\xfe{\x00}\x00", "is UTF-16"),
		member("\"data\":\"\xff\"", "not valid UTF-8"),
		body(`{}`, `"specversion" is missing`),
		body(`{"specversion":"0.3","id":"1","source":"s","type":"t"}`, `must be "1.0", not "0.3"`),
		body(`{"specversion":1.0,"id":"1","source":"s","type":"t"}`, `"specversion" must be a string`),
		body(`{"specversion":"1.0","ID":"1","source":"s","type":"t"}`, `"id" is missing: names are lower-case`),
		body(`{"specversion":"1.0","id":null,"source":"s","type":"t"}`, `"id" is missing`),
		body(`{"specversion":"1.0","id":"","source":"s","type":"t"}`, `"id" must not be empty`),
		body(`{"specversion":"1.0","id":1,"source":"s","type":"t"}`, `"id" must be a string`),
		body(`{"specversion":"1.0","id":"a\r\nb","source":"s","type":"t"}`, "control characters"),
		body(`{"specversion":"1.0","id":"\ud800","source":"s","type":"t"}`, `"id" is not valid UTF-8`),
		body(`{"specversion":"1.0","id":"1","source":"%zz","type":"t"}`, "must be a URI reference"),
		member(`"id":"2"`, `"id" is given twice`),
		member(`"data":{},"data":{}`, `"data" is given twice`),
		member(`"time":"2026-01-02 15:04:05"`, `"time" must be an RFC 3339 time`),
		member(`"dataschema":"relative"`, "must be an absolute URI"),
		member(`"datacontenttype":"json"`, "must be a media type"),
		member(`"correlationId":"a"`, "lower-case letters and digits"),
		member(`"x":1.5`, "a 32-bit integer"),
		member(`"x":2147483648`, "a 32-bit integer"),
		member(`"x":{}`, "a string, a boolean or"),
		member(`"data":{},"data_base64":"e30="`, "both data and data_base64"),
		member(`"data_base64":1`, "data_base64 must be a string, not a number"),
		member(`"data_base64":"e"`, "data_base64 must be standard base64"),
		member(`"correlationid":"`+long+`"`, "limit of 1024 bytes"),
		member(`"`+long+`":1`, "limit of 1024 bytes"),
		member(`"data":`+nested(events.MaxDepth+1), "limit of 64 levels"),
		member(`"data_base64":"`+base64.StdEncoding.EncodeToString([]byte(nested(events.MaxDepth+1)))+`"`, "limit of 64 levels"),
		body(strings.Repeat("[", 20000), "limit of 64 levels"),
		body(crowded, "limit of 64 attributes"),
		head(crowdedHeader, "limit of 64 attributes"),
		body(flooded, "limit of 64 attributes"),
		head(floodedHeader, "limit of 64 attributes"),
		head(header{"Content-Type": {"application/cloudevents-batch+json"}}, "send one event"),
		head(header{"ce-id": {"1"}}, "ce-specversion is missing"),
		head(header{"ce-specversion": {"1.0"}}, `"id" is missing`),
		head(binary("CE-ID", "2"), `"ce-id" is given twice`),
		head(binary("ce-id", "%C0%A0"), "not valid UTF-8"),
		head(binary("ce-id", "a%0D%0Ab"), "control characters"),
		head(binary("ce-id", long), "limit of 1024 bytes"),
		head(binary("ce-data", "x"), "reserved name"),
		head(binary("ce-my-name", "x"), "lower-case letters and digits"),
		{message{binary(), nested(events.MaxDepth + 1)}, "limit of 64 levels"},
	}
}

func TestAFaultyEnvelopeNamesItsCause(t *testing.T) {
	for _, f := range faults() {
		t.Run(f.cause, func(t *testing.T) {
			_, err := events.Decode(f.header, []byte(f.body))
			require.ErrorContains(t, err, f.cause)
			requireOneShortLine(t, err.Error())
		})
	}
}

func TestAnEnvelopeAtEachLimitIsTaken(t *testing.T) {
	full, fullHeader := withExtensions(events.MaxAttributes - 4)
	for _, m := range []message{
		{nil, full},
		{nil, strings.Replace(full, "{", `{"causationid":"1","causationsource":"s","causationdigest":"d","causationsequence":"1",`, 1)},
		{fullHeader, ""},
		{nil, structured("exec", `"data":`+nested(events.MaxDepth))},
		{nil, structured("exec", `"data":"\\\"`+nested(1000)+`\\"`)},
		{binary(), nested(events.MaxDepth)},
		{binary("ce-id", strings.Repeat("%20a", events.MaxAttributeSize/2)), ""},
	} {
		read(t, m.header, m.body)
	}
}

func TestDecodeKeepsNothingOfTheBody(t *testing.T) {
	for _, m := range []message{{nil, structured("exec", dataJSON)}, {binary(), execData}} {
		body := []byte(m.body)
		e, err := events.Decode(m.header, body)
		require.NoError(t, err)
		clear(body)
		assert.JSONEq(t, execData, string(e.Data()))
	}
}

func BenchmarkDecodeAndParse(b *testing.B) {
	for name, m := range map[string]message{
		"structured": {nil, structured("exec", expiry, dataJSON)},
		"binary":     {expiring(), execData},
		"large":      {nil, structured("file.write", `"data":{"path":"f","text":"`+strings.Repeat(`\tfmt.Println(\"a line of a source file\")\n`, 10000)+`"}`)},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(m.body)))
			for b.Loop() {
				require.Nil(b, read(b, m.header, m.body).Refusal)
			}
		})
	}
}
