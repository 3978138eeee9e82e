//go:build !cluster

package upgrade

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func sleeper(t *testing.T, profile string) (*harness.Stack, *harness.Session) {
	t.Parallel()
	stack := plain.Stack(t)
	s := stack.NewSession(t)
	s.OK(s.Send(&events.SessionOpen{Profile: profile}))
	s.Run("printf kept > file")
	s.OK(s.Send(&events.SessionSuspend{}))
	return stack, s
}

func TestANewerRecordIsLeftAloneUntilItCanBeRead(t *testing.T) {
	stack, s := sleeper(t, "default")
	js, err := jetstream.New(stack.Conn)
	require.NoError(t, err)
	records, err := js.KeyValue(t.Context(), "LULLWAKE_SESSIONS")
	require.NoError(t, err)
	key := s.Tenant + "." + s.Address.Session
	var original []byte
	var revision uint64
	s.Await("a turn to write the record", func() bool {
		entry, err := records.Get(t.Context(), key)
		require.NoError(t, err)
		original = entry.Value()
		revision, err = records.Update(t.Context(), key, bytes.Replace(original, []byte(`"version":`), []byte(`"version":99`), 1), entry.Revision())
		return err == nil
	})

	id := s.Exec("cat file")
	refusal := key + " in LULLWAKE_SESSIONS has format 99"
	s.Await("the worker's refusal", func() bool { return strings.Contains(stack.Worker.Log(), refusal) })
	c, err := client.Connect(stack.NATSURL, s.Tenant)
	require.NoError(t, err)
	defer c.Close()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	_, err = c.Session(s.Address.Session).Status(ctx)
	require.NoError(t, ctx.Err(), "the client went on trying")
	require.ErrorContains(t, err, refusal)
	stack.NewSession(t).Run("true")
	require.Empty(t, s.Results(id))

	_, err = records.Update(t.Context(), key, original, revision)
	require.NoError(t, err, "nothing else may have written it")
	require.Equal(t, "kept", *s.OK(id).Stdout)
}

func TestANewerJournalFailsTheStartAndKeepsTheWorkspace(t *testing.T) {
	stack, s := sleeper(t, "brief")
	states := s.States()
	var journal string
	var original []byte
	require.NoError(t, filepath.WalkDir(filepath.Join(stack.LocalDir, "sandboxes", states[len(states)-1].Sandbox), func(path string, _ os.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); bytes.HasPrefix(content, []byte("LULLWAKE")) {
			journal, original = path, content
		}
		return err
	}))
	require.NoError(t, os.WriteFile(journal, append([]byte("LULLWAKE\x00\x00\x00\x63"), original[12:]...), 0o600))

	result := s.Result(s.Exec("cat file"))
	require.Equal(t, events.ReasonStartFailed, result.Reason)
	require.Contains(t, result.Message, "it has format 99")

	require.NoError(t, os.WriteFile(journal, original, 0o600))
	require.Equal(t, "kept", s.Run("cat file"))
}
