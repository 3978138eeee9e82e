package events_test

import (
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lullwake/lullwake/pkg/events"
)

// TestMain makes the property tests repeatable. Pass -rapid.seed=0 to try new cases.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var (
	osText    = rapid.StringOfN(rapid.Rune().Filter(func(r rune) bool { return r != 0 }), 1, 20, -1)
	attribute = rapid.StringOfN(rapid.Rune().Filter(unicode.IsGraphic), 1, 20, -1).Filter(func(s string) bool { return strings.TrimSpace(s) != "" })
	duration  = rapid.Ptr(rapid.Map(rapid.Int64Range(0, int64(36500*24*time.Hour)), func(n int64) events.Duration { return events.Duration(n) }), true)
	env       = rapid.MapOfN(rapid.StringMatching(`[A-Za-z_]\w{0,8}`), osText, 1, 4)
)

func drawRequest(t *rapid.T) events.Request {
	path := osText.Draw(t, "path")
	return rapid.SampledFrom([]events.Request{
		&events.SessionOpen{IdleTimeout: duration.Draw(t, "idle"), Env: env.Draw(t, "env")},
		&events.SessionClose{Force: rapid.Bool().Draw(t, "force")},
		&events.Exec{Command: events.Command{Line: osText.Draw(t, "line")}, Stdin: rapid.String().Draw(t, "stdin"), Timeout: duration.Draw(t, "timeout")},
		&events.Exec{Command: events.Command{Argv: rapid.SliceOfN(osText, 1, 4).Draw(t, "argv")}, KeepAwake: rapid.Ptr(rapid.Bool(), true).Draw(t, "keep")},
		&events.FileWrite{Path: path, Content: events.NewContent(rapid.SliceOf(rapid.Byte()).Draw(t, "content")), Mode: new(events.Mode(rapid.Uint32Max(0o777).Draw(t, "mode")))},
		&events.FileRead{Path: path, Offset: rapid.Int64Min(0).Draw(t, "offset")},
		&events.FileEdit{Path: path, Old: osText.Draw(t, "old"), New: rapid.String().Draw(t, "new")},
	}).Draw(t, "request")
}

// respell writes a JSON value with its order, spaces, escapes and numbers drawn at random.
func respell(t *rapid.T, v any) string {
	space := rapid.SampledFrom([]string{"", " ", "\r\n\t"}).Draw(t, "space")
	var parts []string
	switch v := v.(type) {
	case map[string]any:
		for _, name := range rapid.Permutation(slices.Sorted(maps.Keys(v))).Draw(t, "order") {
			parts = append(parts, respell(t, name)+":"+respell(t, v[name]))
		}
		return "{" + space + strings.Join(parts, ",") + "}"
	case []any:
		for _, element := range v {
			parts = append(parts, respell(t, element))
		}
		return "[" + strings.Join(parts, ",") + space + "]"
	case json.Number:
		return string(v) + rapid.SampledFrom([]string{"", ".00", "E+0"}).Draw(t, "number") + space
	case string:
		if rapid.Bool().Draw(t, "escape") {
			for _, unit := range utf16.Encode([]rune(v)) {
				parts = append(parts, fmt.Sprintf(`\u%04x`, unit))
			}
			return `"` + strings.Join(parts, "") + `"` + space
		}
	}
	return space + toJSON(t, v)
}

func percentEncode(s string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if c <= ' ' || c > '~' || c == '"' || c == '%' {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

func TestAnyRequestSurvivesAnyForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		request, id := drawRequest(t), attribute.Draw(t, "id")
		e, err := events.New("me", id, request)
		require.NoError(t, err)
		clean := read(t, nil, encode(t, e))
		require.Equal(t, request, clean.Request)
		require.Equal(t, id, clean.Cause.ID)

		var envelope map[string]any
		decoder := json.NewDecoder(strings.NewReader(encode(t, e)))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&envelope))
		require.Equal(t, meaning(clean), meaning(read(t, nil, respell(t, envelope))))

		data := respell(t, envelope["data"])
		require.Equal(t, meaning(clean), meaning(read(t, binary("ce-id", percentEncode(id), "ce-type", request.Type()), data)))

		envelope["data"], envelope["data_base64"] = nil, base64.StdEncoding.EncodeToString([]byte(data))
		require.Equal(t, meaning(clean), meaning(read(t, nil, respell(t, envelope))))
	})
}

func TestAnyOutputIsByteExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		written := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })).Draw(t, "bytes")
		answer, err := events.NewAnswer(demo, "1", events.TypeOutput, time.Time{}, nil, events.NewOutput(events.Stdout, 0, []byte(written)))
		require.NoError(t, err)
		var output events.Output
		require.NoError(t, read(t, nil, encode(t, answer)).Event.DataAs(&output))
		require.Equal(t, written, string(output.Bytes()))
		require.Equal(t, written, string(events.NewContent([]byte(written)).Bytes()))
	})
}

func TestAnyDamagedMessageIsHandled(t *testing.T) {
	forms := slices.Sorted(maps.Keys(sameExec))
	splinters := rapid.SampledFrom([]string{"", `"`, `\`, "{", "}", "[", "]", ",", ":", "null", "1e9", `\ud800`, "\xff", "\n"})
	rapid.Check(t, func(t *rapid.T) {
		m := sameExec[rapid.SampledFrom(forms).Draw(t, "form")]
		for range rapid.IntRange(1, 3).Draw(t, "cuts") {
			from := rapid.IntRange(0, len(m.body)).Draw(t, "from")
			to := min(len(m.body), from+rapid.IntRange(0, 4).Draw(t, "size"))
			m.body = m.body[:from] + splinters.Draw(t, "splinter") + m.body[to:]
		}
		checkMessage(t, m.header, []byte(m.body))
	})
}
