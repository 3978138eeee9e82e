package cli_test

import (
	"io"
	"os"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// These share a stack of their own, and take turns to disturb or inspect all of it.
func TestWithAStackToItself(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, harness.OwnNATS())

	t.Run("nothing is left behind", func(t *testing.T) {
		u := userOf(t, stack)
		js, err := jetstream.New(stack.Conn)
		require.NoError(t, err)
		bucket := events.ObjectBucket("default")
		chunks := func() (count uint64) {
			objects, err := js.Stream(u.ctx, "OBJ_"+bucket)
			require.NoError(t, err)
			info, err := objects.Info(u.ctx, jetstream.WithSubjectFilter("$O."+bucket+".C.>"))
			require.NoError(t, err)
			for _, n := range info.State.Subjects {
				count += n
			}
			return count
		}
		u.command("cp", "-", u.name+":f").with(noise(2 << 20)).ok()
		u.command("cp", u.name+":f", ".").ok()
		assert.Contains(t, u.command("cp", "f", u.name+":f/below").fails(1), "f/below")
		u.exec("--id", "job", "--", "cat").with(noise(1 << 20)).ok()
		u.command("attach", u.name, "job").ok()
		killed := u.command("events", u.name, "--follow").start().awaitStdout("result")
		require.NoError(t, killed.Process.Kill())
		killed.exits(-1)

		for _, reading := range []*run{u.cp("-", "S:cut"), u.exec("--", "cat")} {
			stalled, producer := u.pipe()
			reading.with(stalled).start()
			_, err := io.Copy(producer, noise(blob.ChunkSize))
			require.NoError(t, err)
			u.probe.Await("the upload to stall", func() bool { return chunks() == 1 })
			reading.interrupt().exits(130)
		}
		for code, leave := range map[int]func(*run, *os.File){
			130: func(r *run, _ *os.File) { r.interrupt() },
			141: func(_ *run, head *os.File) { require.NoError(t, head.Close()) },
		} {
			head, pipe := u.pipe()
			printing := u.cp("S:f", "-")
			printing.Stdout = pipe
			printing.start()
			require.NoError(t, pipe.Close())
			_, err := head.Read(make([]byte, 1))
			require.NoError(t, err)
			leave(printing, head)
			assert.Empty(t, printing.fails(code))
		}
		assert.Equal(t, "f\n", u.sh("ls -A"))

		for _, name := range []string{events.OutStream, "OBJ_" + bucket} {
			u.probe.Await("no consumer on "+name, func() bool {
				stream, err := js.Stream(u.ctx, name)
				require.NoError(t, err)
				return stream.CachedInfo().State.Consumers == 0
			})
		}
		u.probe.Await("no chunks in the object store", func() bool { return chunks() == 0 })
	})

	t.Run("a command outlasts ingest and NATS", func(t *testing.T) {
		u := userOf(t, stack)
		const lines = `i=0; until [ -e go ]; do i=$((i+1)); echo $i; sleep 0.02; done; echo $i > last`
		u.exec("-d", "--id", "count", "--", lines).ok()
		reader := u.command("attach", u.name, "count").start().awaitStdout("3\n")
		stack.Ingest.Kill()
		assert.Contains(t, u.command("status", u.name, "--timeout", "200ms").fails(1), "are running")
		stack.NATS.Stop()
		stack.NATS.Start()
		stopper := u.exec("--", "touch go").start()
		stack.Ingest.Start()
		stopper.ok()
		output := reader.ok()
		assert.Equal(t, u.sh(`seq "$(cat last)"`), output)
	})

	t.Run("with no worker a second Ctrl-C leaves, and a shell waits", func(t *testing.T) {
		u := userOf(t, stack)
		running := u.exec("--id", "stuck", "--", "echo up; sleep 600").start().awaitStdout("up")
		s := u.shell()
		s.press("kept=yes; echo re''ady\n", "ready")
		stack.Worker.Kill()
		s.press("echo kept $kept\r", "reattaching")
		running.interrupt().awaitStderr("interrupt again")
		assert.Contains(t, running.interrupt().fails(130), "lullwake attach "+u.name+" stuck")
		stack.Worker.Start()
		s.awaitStdout("reattached").awaitStdout("kept yes")
		s.press("exit 0\r", "exit")
		s.leaves(0)
		u.command("attach", u.name, "stuck").exits(130)
	})
}
