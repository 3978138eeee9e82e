package events_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestSubjects(t *testing.T) {
	assert.Equal(t, []string{
		"lullwake.in.acme.demo", "lullwake.ctl.acme.demo", "lullwake.out.acme.demo.result",
		"lullwake.out.acme.demo.*", "lullwake.dead.acme.demo", "LULLWAKE_OBJ_acme",
	}, []string{
		demo.InSubject(), demo.ControlSubject(), demo.OutSubject(events.KindResult),
		demo.OutFilter(), demo.DeadSubject(), events.ObjectBucket(demo.Tenant),
	})

	longest := events.Address{Tenant: "A_z-9", Session: strings.Repeat("s", 128)}
	for _, subject := range []string{longest.InSubject(), longest.ControlSubject()} {
		a, err := events.ParseSubject(subject)
		require.NoError(t, err)
		assert.Equal(t, longest, a)
	}
	for subject, cause := range map[string]string{
		"lullwake.in.acme":        "is not of the form",
		"lullwake.in.a.b.c":       "is not of the form",
		"lullwake.out.a.b":        "is not of the form",
		"lullwake.in..b":          `tenant ""`,
		"lullwake.in.a.*":         `session "*"`,
		"lullwake.in.a.é\n":       `session "\u00e9\n"`,
		longest.InSubject() + "s": "1 to 128",
	} {
		_, err := events.ParseSubject(subject)
		require.ErrorContains(t, err, cause)
		requireOneShortLine(t, err.Error())
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		`"90s"`: 90 * time.Second, `"1h30m"`: 90 * time.Minute, `"14d"`: 14 * 24 * time.Hour,
		`"1.5d1ms"`: 36*time.Hour + time.Millisecond, `"36500d"`: 36500 * 24 * time.Hour,
		`90`: 90 * time.Second, `0.1`: 100 * time.Millisecond, `1e2`: 100 * time.Second,
		`"0"`: 0, `"0s"`: 0, `0`: 0, `-0.0`: 0, `null`: 0,
		`1e-999`: 1, `"0.1ns"`: 1,
	} {
		var d events.Duration
		require.NoError(t, json.Unmarshal([]byte(text), &d), text)
		assert.Equal(t, want, time.Duration(d), text)
	}
	for cause, texts := range map[string][]string{
		"must not be negative": {`-1`, `"-1s"`, `-1e-999`},
		"at most 36500d":       {`"36501d"`, `"36500d1ns"`, `"9999999999h"`, `3153600001`, `1e19`},
		`must be like "90s"`:   {`""`, `"5"`, `"1w"`, `"1h 30m"`, `"1h1d"`, `"PT5M"`, `"1s\n"`},
		"or a number of":       {`true`, `{}`},
	} {
		for _, text := range texts {
			assert.ErrorContains(t, json.Unmarshal([]byte(text), new(events.Duration)), cause, text)
		}
	}
	for _, text := range []string{"0s", "10s", "5m", "1h", "1h30m", "1h0m10s", "1.5µs"} {
		var d events.Duration
		require.NoError(t, d.UnmarshalText([]byte(text)))
		assert.Equal(t, `"`+text+`"`, toJSON(t, d))
	}
}

func TestModes(t *testing.T) {
	for text, want := range map[string]string{`"644"`: `"0644"`, `"0755"`: `"0755"`, `"000"`: `"0000"`, `"1777"`: `"1777"`} {
		var m events.Mode
		require.NoError(t, json.Unmarshal([]byte(text), &m))
		assert.Equal(t, want, toJSON(t, m))
	}
	for _, text := range []string{`420`, `644`, `""`, `"64"`, `"888"`, `"00644"`, `"0o644"`, `"+644"`, `true`} {
		assert.ErrorContains(t, json.Unmarshal([]byte(text), new(events.Mode)), "octal", text)
	}
}

func TestCommands(t *testing.T) {
	for text, want := range map[string][]string{`"a | b"`: {"sh", "-c", "a | b"}, `["a","|"]`: {"a", "|"}} {
		var c events.Command
		require.NoError(t, json.Unmarshal([]byte(text), &c))
		assert.Equal(t, want, c.Args())
		assert.Equal(t, text, toJSON(t, c))
	}
}

func TestBytesAreTextOnlyIfTheyAreUTF8(t *testing.T) {
	assert.JSONEq(t, `{"text":""}`, toJSON(t, events.NewContent(nil)))
	assert.JSONEq(t, `{"text":"€\u0000"}`, toJSON(t, events.NewContent([]byte("€\x00"))))
	assert.JSONEq(t, `{"base64":"4oI="}`, toJSON(t, events.NewContent([]byte("€")[:2])))
	assert.JSONEq(t, `{"stream":"stdout","offset":0,"text":"€"}`, toJSON(t, events.NewOutput(events.Stdout, 0, []byte("€"))))
	assert.JSONEq(t, `{"stream":"stderr","offset":3,"base64":"/wA="}`, toJSON(t, events.NewOutput(events.Stderr, 3, []byte{0xff, 0})))
}

func TestSlipsOfAType(t *testing.T) {
	for given, meant := range map[string]string{
		"exec": events.TypeExec, "Session.Close": events.TypeSessionClose, "lullwake.file.read": events.TypeFileRead,
		"dev.lulwake.exec": events.TypeExec, "io.lullwake/cancel": events.TypeCancel, "DEV.LULLWAKE.EXEC": events.TypeExec,
		events.TypeExec: "", "com.example.exec": "", "job.cancel": "", "noexec": "", "reprompt": "",
	} {
		assert.Equal(t, meant, events.MeantType(given), given)
	}
}

func TestAWaitInWords(t *testing.T) {
	idOf := func(work events.Work) string { return work.ID }
	wait := &events.Wait{Type: events.TypeSessionClose, More: 2, Work: []events.Work{
		{Type: events.TypeExec, ID: "7", Command: "echo \x1b"}, {Type: events.TypeFileRead},
	}}
	assert.Equal(t, `a close, and all that came after it, waits for "echo \x1b" (7), file.read, 2 more`, wait.Describe(idOf))
	assert.Empty(t, (*events.Wait)(nil).Describe(idOf))
}
