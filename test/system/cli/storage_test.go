//go:build !cluster

package cli_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// unreadable claims a size, and fails once more than its start is read.
type unreadable struct {
	io.Reader
	size int
}

func (u unreadable) Len() int { return u.size }

func TestWhatCannotBeHadIsSaidAtOnce(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.Local(), harness.WithGateway(),
		harness.WithConfig("profiles: {default: {maxFileSize: 8Mi}, small: {maxFileSize: 1Mi}}"))
	u, js := userOf(t, stack), jetStream(t, stack.Conn)
	state := func(name string) jetstream.StreamState {
		stream, err := js.Stream(u.ctx, name)
		require.NoError(t, err)
		return stream.CachedInfo().State
	}

	t.Run("a file over the limit", func(t *testing.T) {
		u.probe.SendAs("open", &events.SessionOpen{}, map[string]string{"profile": "small"})
		u.probe.OK("open")
		u.write("folder/large", strings.Repeat("x", 1<<20+1), 0o600)
		for _, from := range []string{"folder/large", "folder"} {
			assert.Contains(t, u.cp(from, "S:f").fails(1), "the limit is 1048576")
		}
		err := u.session.WriteFile(u.ctx, events.FileWrite{Path: "f"},
			unreadable{io.MultiReader(noise(256<<10), iotest.ErrReader(errors.New("it was read"))), 2 << 20})
		assert.ErrorContains(t, err, "rejected (too_large)")

		file, err := os.Open(u.path("folder/large"))
		require.NoError(t, err)
		request, err := http.NewRequestWithContext(u.ctx, http.MethodPut, fmt.Sprintf("%s/v1/sessions/%s/files/f", stack.HTTPURL, u.name), file)
		require.NoError(t, err)
		request.ContentLength, request.Header = 1<<20+1, http.Header{"Authorization": {"Bearer " + stack.Token}, "Expect": {"100-continue"}}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		assert.Equal(t, http.StatusRequestEntityTooLarge, response.StatusCode)
		assert.Zero(t, state("OBJ_"+events.ObjectBucket("default")).LastSeq, "nothing was uploaded")

		endless := io.MultiReader(noise(2<<20), iotest.ErrReader(errors.New("it was read to its end")))
		assert.ErrorContains(t, u.session.WriteFile(u.ctx, events.FileWrite{Path: "f"}, endless), "rejected (too_large)")
		u.cp("-", "S:f").with(noise(1 << 20)).ok()
	})

	t.Run("output that has expired", func(t *testing.T) {
		u.exec("--id", "old", "--", "echo gone; exit 3").exits(3)
		out, err := js.Stream(u.ctx, events.OutStream)
		require.NoError(t, err)
		require.NoError(t, out.Purge(u.ctx))
		ctx, cancel := context.WithTimeout(u.ctx, harness.Patience/4)
		defer cancel()
		result, err := u.session.Attach("lullwake-cli", "old").Stream(ctx, client.Output{Stdout: io.Discard})
		require.ErrorIs(t, err, client.ErrOutputExpired)
		assert.Equal(t, "gone\n", *result.Stdout)
		assert.Contains(t, u.command("attach", u.name, "old").fails(3), "5 bytes are no longer stored")
	})

	t.Run("an output stream that was made again", func(t *testing.T) {
		u.exec("--id", "before", "--", "true").ok()
		u.exec("--id", "running", "--background", "--", "until [ -e go ]; do sleep 0.05; done; echo late").ok()
		u.sh("true")
		after, err := u.session.LastSequence(u.ctx)
		require.NoError(t, err)
		require.NoError(t, js.DeleteStream(u.ctx, events.OutStream))
		u.probe = stack.Session(u.T, u.name)
		u.probe.Run("touch go")

		ctx, cancel := context.WithTimeout(u.ctx, harness.Patience/4)
		defer cancel()
		for stored, err := range u.session.Events(ctx, client.Query{After: after, Kind: events.KindResult, Follow: true}) {
			require.NoError(t, err)
			if events.CauseOf(stored.Event).ID == "running" {
				break
			}
		}
		assert.Equal(t, "late\n", u.command("attach", u.name, "running").ok())
	})
}
