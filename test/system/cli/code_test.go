package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCodeKeepsItsStateThroughCtrlC(t *testing.T) {
	u := newUser(t)
	code := func(args ...string) *run {
		return u.command(append([]string{"code", u.name, "-l", "bash"}, args...)...)
	}
	assert.Contains(t, code().with(strings.NewReader("x=21; (exit 3)")).fails(3), "new context")
	code("echo started; sleep 600").start().awaitStdout("started").interrupt().exits(130)
	assert.Equal(t, "42\n", code("echo $((x * 2))").ok())
	assert.Contains(t, code("1", "+", "1").fails(125), "in quotes")

	m := u.modelOverHTTP()
	assert.Equal(t, "21\n", m.ok("run_code", arguments{"code": "echo $x", "language": "bash"}).fields["stdout"])
	assert.Contains(t, m.fails("run_code", arguments{"code": "1", "language": "ruby"}), "python or bash")
}

func TestWatchPrintsNamesAsText(t *testing.T) {
	u := newUser(t)
	watch := u.command("watch", u.name).start().awaitStdout("ready\n")
	u.sh(`mkdir "$(printf 'a\033b\nc')" z`)
	watch.awaitStdout("create z\n").interrupt()
	_ = watch.Wait()
	assert.Equal(t, "ready\ncreate a\\x1bb\\nc\ncreate z\n", watch.stdout.String())
	assert.Contains(t, u.command("watch", u.name, "missing").fails(1), "no such file")
}
