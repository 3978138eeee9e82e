package contract

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

var object = `{"name":"o","size":1,"sha256":"` + strings.Repeat("a", 64) + `"}`

// goodData has data that is taken for each type. Where fields exclude each other it has several.
var goodData = map[string][]string{
	"session.open":    {`{}`, `{"volumes":[{"name":"v","size":"1.5Gi","accessMode":"ReadWriteOncePod"}],"containerEnv":[{"name":"A","value":""}]}`, `{"resources":{"cpu":0.5,"memory":"1.5Gi"}}`, `{"deadline":{"after":"5m","then":"doze"}}`},
	"session.wake":    {`{}`, `{"after":"1h","name":"n"}`, `{"at":"2030-01-02T15:04:05Z","event":{"type":"com.example.tick"}}`},
	"prompt":          {`"hello"`},
	"session.suspend": {`{}`, `{"depth":"doze"}`},
	"session.close":   {`{}`},
	"session.purge":   {`{}`},
	"exec":            {`{"command":"ls"}`, `{"command":["ls"],"stdin":"a"}`},
	"cancel":          {`{"id":"other"}`},
	"process.input":   {`{"id":"other"}`, `{"id":"other","text":"a","tty":{"rows":1,"cols":65535}}`, `{"id":"other","object":` + object + `}`},
	"process.signal":  {`{"id":"other","signal":"INT"}`, `{"id":"other","signal":"SIGWINCH"}`},
	"process.list":    {`{}`},
	"file.write":      {`{"path":"f","text":""}`, `{"path":"d","archive":true,"object":` + object + `}`},
	"file.read":       {`{"path":"f"}`, `{"path":"d","archive":true}`},
	"file.edit":       {`{"path":"f","old":"a","new":"b"}`},
	"file.list":       {`{}`},
	"file.remove":     {`{"path":"f"}`},
	"file.stat":       {`{"path":"f"}`},
	"file.mkdir":      {`{"path":"d"}`},
	"file.move":       {`{"path":"f","to":"g"}`},
	"file.watch":      {`{}`},
	"code.run":        {`{"code":"1+1"}`, `{"code":"","language":"bash"}`},
	"code.end":        {`{}`},

	"snapshot.create":  {`{}`, `{"name":"v1.2","ttl":"1h"}`},
	"snapshot.restore": {`{"snapshot":"a/b"}`},
}

// samples are tried as the value of every field. The empty one leaves the field out.
func samples() []string {
	all := strings.Fields(`null true false 0 1 -1 1.5 1.0 644 3153600000 3153600001
		"" "a" "é" "a.b" "a\u0000" "a\n" "0" "90" "90s" "1h30m" "1.5d2h" "1h1d" "-1s" "1w" ".5s"
		"644" "0755" "64" "888" "4755" "YQ==" "YWI=" "YQ" "YQ=\n=" "YW\nJj" "a-b_" "===="
		[] [""] ["a"] ["a",""] ["a",1] ["a","\u0000"]
		{} {"A":"b"} {"A":1} {"A":null} {"1":"b"} {"a.b/c":"d"} {"a=b":""} {"":""} {"A":"\u0000"} {"A":"\n"}
		{"cpu":2} {"cpu":0} {"cpu":10000} {"cpu":"500m"} {"cpu":"0.000"} {"cpu":""} {"cpu":true} {"memory":"2G"} {"memory":"512m"} {"memory":512}
		{"rows":24,"cols":80} {"rows":24} {"rows":0,"cols":80} {"rows":24,"cols":65536} "SIG" "int" "SIGSIGINT"`)
	all = append(all, "", object,
		strings.Replace(object, `"o"`, `""`, 1), strings.Replace(object, ":1", ":-1", 1),
		strings.Replace(object, `"size":1,`, "", 1), strings.Replace(object, "aa", "AA", 1), strings.Replace(object, "{", `{"x":1,`, 1),
		strings.Replace(object, "{", `{"xxh64":"0123456789abcdef",`, 1), `{"name":"o","size":1}`,
		`{"name":"o","size":1,"xxh64":"0123456789abcdef"}`, `{"name":"o","size":1,"xxh64":"0123"}`)
	for over := range 2 {
		for _, limit := range []int{128, events.MaxAttributeSize, 4096} {
			all = append(all, `"`+strings.Repeat("a", limit+over)+`"`)
		}
		all = append(all, `{"A":"`+strings.Repeat("a", 256+over)+`"}`)
		for _, limit := range []int{events.MaxLabels, events.MaxEnv} {
			var entries []string
			for i := range limit + over {
				entries = append(entries, fmt.Sprintf(`"k%d":""`, i))
			}
			all = append(all, "{"+strings.Join(entries, ",")+"}")
		}
	}
	return all
}

// with sets a member of a JSON object, or removes it if value is empty.
func with(t *testing.T, object, name, value string) string {
	t.Helper()
	var members map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(object), &members))
	if members[name] = json.RawMessage(value); value == "" {
		delete(members, name)
	}
	b, err := json.Marshal(members)
	require.NoError(t, err)
	return string(b)
}

func envelope(id, shortType string) string {
	return fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":"me","type":%q}`, id, events.TypePrefix+shortType)
}

// judge returns why Lullwake would not take a structured event.
func judge(body string) error {
	e, err := events.Decode(nil, []byte(body))
	if err != nil {
		return err
	}
	if refusal := events.Parse(e).Refusal; refusal != nil {
		return refusal
	}
	return nil
}

func TestSchemasAndParseAgreeOnData(t *testing.T) {
	spec := loadSpec(t)
	for name := range spec.Channels["in"].Messages {
		shortType, own := strings.CutPrefix(spec.Components.Messages[name].Name, events.TypePrefix)
		if !own {
			continue
		}
		payload := spec.part(t, name, "payload")
		agree := func(data string) error {
			body := with(t, envelope("1", shortType), "data", data)
			bySchema, byParse := validate(payload, []byte(body)), judge(body)
			assert.Equal(t, bySchema == nil, byParse == nil, "%s %.200s\nschema: %.300v\nParse: %v", shortType, data, bySchema, byParse)
			return byParse
		}
		for _, sample := range samples() {
			_ = agree(sample)
		}
		require.NotEmpty(t, goodData[shortType], "goodData in schemas_test.go lacks %s", shortType)
		for _, data := range goodData[shortType] {
			require.NoError(t, agree(data))
			for field := range spec.schema(t, "schemas/"+shortType+".json").Properties {
				for _, sample := range samples() {
					_ = agree(with(t, data, field, sample))
				}
			}
		}
	}
}

func TestSchemasAndDecodeAgreeOnAttributes(t *testing.T) {
	schema := loadSpec(t).schema(t, "schemas/event-in.json")
	values := []string{
		``, `null`, `true`, `1.5`, `2147483648`, `[]`, `{}`, `"a"`, `"1.0"`, `"a\n"`, `"YQ=="`,
		`"` + strings.Repeat("a", events.MaxAttributeSize+1) + `"`,
	}
	agree := func(name, value string) {
		body := with(t, `{"specversion":"1.0","id":"1","source":"me","type":"ping"}`, name, value)
		bySchema, byDecode := validate(schema, []byte(body)), judge(body)
		assert.Equal(t, bySchema == nil, byDecode == nil, "%.200s\nschema: %.300v\nDecode: %v", body, bySchema, byDecode)
	}
	for name := range strings.FieldsSeq("specversion id source type time subject dataschema expirytime correlationid data_base64 other") {
		for _, value := range values {
			agree(name, value)
		}
	}
	agree("Other", `"a"`)
	agree("an-other", `"a"`)
}

func TestSchemasListEveryFieldOfTheGoTypes(t *testing.T) {
	spec := loadSpec(t)
	types := map[string]any{
		"state.json":  events.StateChange{},
		"output.json": events.Output{},
		"result.json": events.Result{},

		"file.change.json":                                            events.FileChange{},
		"result.json#/properties/error":                               events.CodeError{},
		"result.json#/properties/entries/items":                       events.Entry{},
		"common.json#/definitions/process":                            events.Process{},
		"common.json#/definitions/object":                             events.Object{},
		"api.status.json#/definitions/status":                         events.Status{},
		"session.open.json#/properties/deadline":                      events.Deadline{},
		"session.open.json#/properties/volumes/items":                 events.Volume{},
		"session.open.json#/properties/containerEnv/items":            events.ContainerVariable{},
		"api.status.json#/definitions/status/properties/alarms/items": events.Alarm{},
		"api.list.json#/definitions/request":                          api.ListRequest{},
		"api.list.json#/definitions/reply/properties/result":          api.ListPage{},
		"api.replay.json#/definitions/request":                        api.ReplayRequest{},
		"api.replay.json#/definitions/reply/properties/result":        api.ReplayPage{},
		"api.audit.json#/definitions/request":                         api.AuditRequest{},
		"api.audit.json#/definitions/page":                            api.AuditPage{},
		"api.audit.json#/definitions/entry":                           events.AuditEntry{},
		"result.json#/properties/kept/items":                          events.Kept{},
		"api.history.json#/definitions/request":                       api.HistoryRequest{},
		"api.history.json#/definitions/history":                       events.History{},
		"api.history.json#/definitions/item":                          events.HistoryItem{},
		"common.json#/definitions/actor":                              events.Actor{},
		"api.usage.json#/definitions/request":                         api.UsageRequest{},
		"api.usage.json#/definitions/usage":                           events.Usage{},
		"api.usage.json#/definitions/row":                             events.UsageRow{},
		"api.usage.json#/definitions/amounts":                         events.Amounts{},
		"common.json#/definitions/snapshot":                           events.Snapshot{},
		"api.snapshots.json#/definitions/listRequest":                 api.SnapshotListRequest{},
		"api.snapshots.json#/definitions/listReply/properties/result": api.SnapshotPage{},
		"api.snapshots.json#/definitions/request":                     api.SnapshotRequest{},
	}
	for shortType, data := range goodData {
		e, err := events.Decode(nil, []byte(with(t, envelope("1", shortType), "data", data[0])))
		require.NoError(t, err)
		types[shortType+".json"] = reflect.ValueOf(events.Parse(e).Request).Elem().Interface()
	}
	for location, value := range types {
		var fields []string
		for _, field := range reflect.VisibleFields(reflect.TypeOf(value)) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				fields = append(fields, name)
			}
		}
		properties := spec.schema(t, "schemas/"+location).Properties
		assert.ElementsMatch(t, fields, slices.Collect(maps.Keys(properties)), location)
	}
}
