package child

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// start runs a script that prints a line once it is set up.
// Its output ends only when every process that it started has.
func start(t *testing.T, script string) (*Process, io.Reader) {
	output, write, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _ = output.Close() })
	require.NoError(t, output.SetReadDeadline(time.Now().Add(time.Minute)))
	cmd := exec.Command("sh", "-c", script)
	cmd.Stdout = write
	process, err := Start(cmd)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	require.NoError(t, write.Close())
	reader := bufio.NewReader(output)
	_, err = reader.ReadString('\n')
	require.NoError(t, err)
	return process, reader
}

func TestGrandchildrenEndToo(t *testing.T) {
	process, output := start(t, "sleep 600 & echo set; wait")
	process.Kill()
	_, err := io.ReadAll(output)
	assert.NoError(t, err)
}

func TestStopAsksAndThenKills(t *testing.T) {
	process, _ := start(t, "trap 'exit 0' TERM; sleep 600 & echo set; wait")
	assert.NoError(t, process.Stop(time.Minute))

	process, _ = start(t, "trap '' TERM; echo set; sleep 600")
	assert.EqualError(t, process.Stop(10*time.Millisecond), "killed 10ms after SIGTERM")
}
