package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/lullwake/lullwake/pkg/events"
)

const (
	first  = `{"id":"1","type":"dev.lullwake.exec","data":{"command":"echo €"}}`
	second = `{"specversion":"1.0","source":"me","id":"2","type":"dev.lullwake.session.wake"}`
)

func TestEveryFormOfAFileGivesTheSameEvents(t *testing.T) {
	lines := first + "\n" + second + "\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(lines, "\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	for form, text := range map[string]string{
		"lines":           lines,
		"no last newline": strings.TrimSpace(lines),
		"blank lines":     "\n \n" + first + "\n\n\t\n" + second + "\n\n",
		"CRLF":            strings.ReplaceAll(lines, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(lines, "\n", "\r"),
		"joined files":    "\ufeff" + first + "\n\ufeff" + second,
		"UTF-16 LE":       utf16(unicode.LittleEndian),
		"UTF-16 BE":       utf16(unicode.BigEndian),
		"pretty":          strings.NewReplacer(",", " ,\n  ", "{", "{\n  ").Replace(first + second),
		"array":           "[\n" + first + ",\n" + second + "\n]\n",
		"arrays":          "[" + first + "] [] [" + second + "]",
		"null attributes": strings.Replace(lines, "{", `{"source":null,"specversion":null,`, 1),
	} {
		t.Run(form, func(t *testing.T) {
			batch, err := readEvents(strings.NewReader(text), freshName)
			require.NoError(t, err)
			require.Len(t, batch, 2)
			assert.JSONEq(t, `{"specversion":"1.0","source":"lullwake-cli",`+first[1:], string(batch[0].encoded))
			assert.JSONEq(t, second, string(batch[1].encoded))
		})
	}
}

func TestEachEventWithoutAnIDGetsItsOwn(t *testing.T) {
	batch, err := readEvents(strings.NewReader(strings.Repeat(`{"type":"dev.lullwake.session.wake"}`, 2)), freshName)
	require.NoError(t, err)
	assert.NotEqual(t, batch[0].event.ID(), batch[1].event.ID())
}

func TestAFaultIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                                  "no events",
		first + "\r\n\r\nhello":                `line 3: expected an event.*"hello"`,
		first + "\n{\n\"id\": 'x'}":            `line 3: invalid JSON at "'x'}".*starts on line 2`,
		`{"type":"t", }`:                       `line 1: .*no comma`,
		"[" + first + ",\n]":                   `line 2: .*no comma`,
		first + "\n" + second[:30]:             `line 2: the input ends inside`,
		"[" + first + "\n" + second + "]":      `line 2: expected , or \]`,
		"[" + first:                            `line 1: .*the end of the input`,
		"[" + first + ",\n7]":                  `line 2: expected an event`,
		first + "\n{}":                         `line 2: .*type`,
		`{"id":"1","id":"2","type":"t"}`:       `line 1: .*twice`,
		`{"id":"","type":"t"}`:                 `line 1: .*id`,
		"\n" + `{"type":"dev.lullwake.exce"}`:  `line 2: .*dev.lullwake.exec`,
		first + "\n" + `{"id":"1","type":"t"}`: `line 2: id "1" .* line 1`,
		first + "\n{\"type\":\"caf\xe9\"}":     `line 2: .*not UTF-8`,
		"{\x00}\x00":                           `line 1: .*byte-order mark`,
		`{"type":"t","data":` + strings.Repeat("[", 99) + strings.Repeat("]", 99) + "}": `line 1: .*64`,
	} {
		_, err := readEvents(strings.NewReader(text), freshName)
		require.Error(t, err, text)
		assert.Regexp(t, want, err.Error(), text)
	}
}

func FuzzReadEvents(f *testing.F) {
	f.Add(first + "\n" + second)
	f.Add("[" + first + ",{\"type\":\"t\",\"id\":null}]")
	f.Add("\xff\xfe{\x00}\x00")
	f.Fuzz(func(t *testing.T, text string) {
		batch, err := readEvents(strings.NewReader(text), freshName)
		if err != nil {
			return
		}
		for _, e := range batch {
			_, err := events.Decode(nil, e.encoded)
			require.NoError(t, err)
		}
	})
}
