package cli_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func (u *user) do(request events.Request) client.Result {
	u.Helper()
	result, err := u.session.Do(u.ctx, request)
	require.NoError(u, err)
	return result
}

func (u *user) read(request events.FileRead) string {
	u.Helper()
	file, err := u.session.ReadFile(u.ctx, request)
	require.NoError(u, err)
	defer file.Close()
	content, err := io.ReadAll(file)
	require.NoError(u, err)
	return string(content)
}

func TestSizeCliffs(t *testing.T) {
	u := newUser(t)
	for _, size := range []int64{0, 20 << 10, 128 << 10, 130 << 10, 1<<20 + 1, 2<<20 + 1, 100 << 20} {
		want := checksum(t, noise(size))
		require.NoError(t, u.session.WriteFile(u.ctx, events.FileWrite{Path: "f"}, noise(size)), "%d bytes", size)
		assert.Equal(t, want+"  f\n", u.sh("sha256sum f"), "%d bytes", size)

		file, err := u.session.ReadFile(u.ctx, events.FileRead{Path: "f"})
		require.NoError(t, err, "%d bytes", size)
		assert.Equal(t, size, file.Length)
		assert.Equal(t, want, checksum(t, file), "%d bytes", size)
		require.NoError(t, file.Close())
	}
	// As JSON text these would take six times their size.
	zeros := strings.Repeat("\x00", 128<<10)
	require.NoError(t, u.session.WriteFile(u.ctx, events.FileWrite{Path: "f"}, strings.NewReader(zeros)))
	assert.True(t, zeros == u.read(events.FileRead{Path: "f"}))
}

func TestEveryFileOperation(t *testing.T) {
	u := newUser(t)
	require.NoError(t, u.session.WriteFile(u.ctx, events.FileWrite{Path: "a/b/f", Mode: new(events.Mode(0o600))}, strings.NewReader("one two ")))
	require.NoError(t, u.session.WriteFile(u.ctx, events.FileWrite{Path: "a/b/f", Append: true}, strings.NewReader("two")))
	assert.Equal(t, "ne t", u.read(events.FileRead{Path: "a/b/f", Offset: 1, Length: new(int64(4))}))

	require.NoError(t, u.do(&events.FileEdit{Path: "a/b/f", Old: "one", New: "€"}).Err())
	for _, old := range []string{"two", "three"} {
		assert.Equal(t, events.OutcomeFailed, u.do(&events.FileEdit{Path: "a/b/f", Old: old, New: "x"}).Outcome, old)
	}
	assert.Equal(t, "€ two two", u.read(events.FileRead{Path: "a/b/f"}))

	assert.Len(t, u.do(&events.FileList{Path: "a"}).Entries, 1)
	entries := u.do(&events.FileList{Path: "a", Recursive: true}).Entries
	require.Len(t, entries, 2)
	assert.Equal(t, "dir", entries[0].Type)
	file := entries[1]
	assert.Equal(t, events.Entry{Path: "b/f", Name: "f", Type: "file", Size: 11, Mode: 0o600, Modified: file.Modified, Owner: file.Owner, Group: file.Group}, file)
	assert.NotEmpty(t, file.Owner)

	_, err := u.session.ReadFile(u.ctx, events.FileRead{Path: "a"})
	var failure *client.ResultError
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, "is_directory", failure.Result.Reason)

	assert.Equal(t, events.OutcomeFailed, u.do(&events.FileRemove{Path: "a"}).Outcome)
	require.NoError(t, u.do(&events.FileRemove{Path: "a/b/f"}).Err())
	require.NoError(t, u.do(&events.FileRemove{Path: "a", Recursive: true}).Err())
	assert.Empty(t, u.do(&events.FileList{}).Entries)
}

func TestTheLargestEventIsStoredAndAnswered(t *testing.T) {
	u := newUser(t)
	request := &events.Exec{Command: events.Command{Line: "true"}, Stdin: "x"}
	e, err := events.New("lullwake-client", uuid.NewString(), request)
	require.NoError(t, err)
	small, err := events.Encode(e)
	require.NoError(t, err)
	request.Stdin += strings.Repeat("x", int(u.connect().MaxEventSize())-len(small))
	assert.Equal(t, events.ReasonTooLarge, u.do(request).Reason)
}

func TestDeadReader(t *testing.T) {
	u := newUser(t)
	const size = 10 << 20
	require.NoError(t, u.session.WriteFile(u.ctx, events.FileWrite{Path: "f"}, noise(size)))
	stalled, pipe := u.pipe()
	dead := u.exec("--id", "flood", "--", "cat f")
	dead.Stdout = pipe
	dead.start()
	require.NoError(t, pipe.Close())

	var output strings.Builder
	result, err := u.session.Attach("lullwake-cli", "flood").Stream(u.ctx, client.Output{Stdout: &output})
	require.NoError(t, err)
	require.NoError(t, result.Err())
	want := checksum(t, noise(size))
	assert.Equal(t, want, checksum(t, strings.NewReader(output.String())))
	assert.Equal(t, "free\n", u.sh("echo free"))

	assert.Equal(t, want, checksum(t, stalled), "the stalled reader loses nothing either")
	dead.ok()
}

func TestOneClientServesManyCallersAtOnce(t *testing.T) {
	u := newUser(t)
	var callers sync.WaitGroup
	for i := range 20 {
		callers.Go(func() {
			var stdout strings.Builder
			_, err := u.session.Exec(u.ctx, &events.Exec{Command: events.Command{Line: fmt.Sprint("echo ", i)}}, &stdout, nil)
			assert.NoError(t, err)
			assert.Equal(t, fmt.Sprintln(i), stdout.String())
		})
	}
	callers.Wait()
}

// The package's own tests have no stack, so its examples are run from here, as one program.
func TestTheExamplesRun(t *testing.T) {
	u := newUser(t)
	u.hire("echo working")
	source, err := os.ReadFile("../../../pkg/client/example_test.go")
	require.NoError(t, err)
	program := strings.NewReplacer("package client_test", "package main", `"demo"`, `"`+u.name+`"`).Replace(string(source))
	calls := regexp.MustCompile(`Example\w*\(\)`).FindAllString(program, -1)
	u.write("main.go", program+"func main() {"+strings.Join(calls, ";")+"}", 0o600)

	var stderr strings.Builder
	cmd := exec.CommandContext(u.ctx, "go", "run", u.path("main.go"))
	cmd.Env, cmd.Stderr = append(os.Environ(), "LULLWAKE_NATS_URL="+u.stack.NATSURL, "CGO_ENABLED=0"), &stderr
	output, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	assert.Equal(t, "hi\n"+"ok \n"+"two\nok\n"+"ok\nwake\n", string(output))
}
