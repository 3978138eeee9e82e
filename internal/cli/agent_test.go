package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestPromptData(t *testing.T) {
	for text, want := range map[string]string{"": "empty", " \n": "empty", "\xff": "UTF-8", "{": "not JSON", "1 2": "not JSON"} {
		_, err := promptData([]byte(text), true)
		assert.ErrorContains(t, err, want, text)
	}
	for isJSON, want := range map[bool]string{true: `{"a":1}`, false: `"{\"a\":1}\n"`} {
		data, err := promptData([]byte("{\"a\":1}\n"), isJSON)
		require.NoError(t, err)
		assert.Equal(t, want, string(data))
	}
}

func TestAnAgentsEventPassesForNothingElse(t *testing.T) {
	text := `{"specversion":"1.0","id":"1","source":"s","type":"result","data":"ok"`
	for i := range events.MaxAttributes - 4 {
		text += fmt.Sprintf(`,"a%d":true`, i)
	}
	for _, body := range []string{text + "}", strings.Replace(text, `"a0"`, `"streamsequence"`, 1) + "}"} {
		e, err := events.Decode(nil, []byte(body))
		require.NoError(t, err)
		a, stdout, _ := newApp()
		for _, a.format = range []format{formatText, formatJSON} {
			require.NoError(t, a.printEvent(client.StoredEvent{Sequence: 7, Event: e}))
		}
		assert.Regexp(t, `^7 +- +agent +result  "ok"\n\{.*"streamsequence":"7"\}\n$`, stdout.String())
		assert.Equal(t, 1, strings.Count(stdout.String(), "streamsequence"))
	}
}

func TestTimeAwake(t *testing.T) {
	opened := time.Now()
	status := events.Status{OpenedAt: opened, ChangedAt: opened.Add(time.Hour), Awake: events.Duration(10 * time.Minute)}
	for state, want := range map[events.State]string{
		events.StateIdle: "1h10m of 2h", events.StateSuspended: "10m of 2h", events.StateClosed: "10m of 1h",
		events.StateDozing: "10m of 2h, and dozing 1h",
	} {
		status.State = state
		assert.Equal(t, want, awakeText(status, opened.Add(2*time.Hour)))
	}
}

func TestFlagsOfOpenAndWake(t *testing.T) {
	var open events.SessionOpen
	for _, arg := range []string{"a=1Gi", "b=2Gi,mode=ReadWriteOncePod,class=fast"} {
		require.NoError(t, volumesFlag(&open.Volumes).Set(arg))
	}
	for _, arg := range []string{"A=x:y=z", "side:B="} {
		require.NoError(t, containerEnvFlag(&open.ContainerEnv).Set(arg))
	}
	assert.Equal(t, events.SessionOpen{
		Volumes:      []events.Volume{{Name: "a", Size: "1Gi"}, {Name: "b", Size: "2Gi", StorageClass: "fast", AccessMode: "ReadWriteOncePod"}},
		ContainerEnv: []events.ContainerVariable{{Name: "A", Value: "x:y=z"}, {Name: "B", ContainerName: "side"}},
	}, open)

	for arg, want := range map[string]time.Time{
		"2030-01-02T15:04:05+01:00": time.Date(2030, 1, 2, 14, 4, 5, 0, time.UTC),
		"2030-01-02 15:04":          time.Date(2030, 1, 2, 15, 4, 0, 0, time.Local),
	} {
		var at time.Time
		require.NoError(t, timeFlag(&at).Set(arg))
		assert.True(t, want.Equal(at), "%s is read as %s", arg, at)
	}
}

func TestAPipedPromptIsDecoded(t *testing.T) {
	for _, piped := range []string{"é", "\ufeffé", "\xff\xfe\xe9\x00"} {
		text, err := (&app{stdin: strings.NewReader(piped)}).readText("the prompt", nil)
		require.NoError(t, err)
		assert.Equal(t, "é", string(text), "%q", piped)
	}
}
