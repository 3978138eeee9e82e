//go:build interop && !cluster

package dev

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (f *folder) withTemporalCLI() *folder {
	f.t.Helper()
	cli, err := exec.LookPath("temporal")
	require.NoError(f.t, err, "make test-interop puts the temporal CLI on PATH")
	return &folder{t: f.t, dir: f.dir, env: []string{"PATH=" + filepath.Dir(cli)}}
}

func TestTemporalCLIIsUsedIfThere(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	dev := f.withTemporalCLI().start()
	dev.session("demo").Run("echo kept > f")
	assertLoopbackOnly(t, f.temporalPid())

	ui := regexp.MustCompile(`Temporal UI +(\S+)`).FindStringSubmatch(dev.output())
	require.NotNil(t, ui)
	response, err := http.Get(ui[1])
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusOK, response.StatusCode)

	dev.Kill()
	f.awaitNoTemporal()
	assert.Contains(t, f.refusal(), "made by the temporal CLI, which is not on PATH")
	assert.Equal(t, "kept\n", f.withTemporalCLI().start().session("demo").Run("cat f"))
}

func TestPinnedServerKeepsItsFolderWhenTheCLIAppears(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.start().stop()
	dev := f.withTemporalCLI().start()
	assert.NotContains(t, dev.output(), "Temporal UI")
	assert.Equal(t, "hi\n", dev.session("demo").Run("echo hi"))
}
