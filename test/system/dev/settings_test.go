//go:build !cluster && !interop

package dev

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/local"
	"github.com/lullwake/lullwake/test/harness"
)

// spares counts the sandboxes that have no session.
func (f *folder) spares() int {
	provider, err := local.New(local.Config{Dir: f.path("local"), Runner: []string{"sh"}})
	assert.NoError(f.t, err)
	refs, err := provider.List(f.t.Context(), catalog.DefaultNamespace)
	assert.NoError(f.t, err)
	return len(slices.DeleteFunc(refs, func(ref sandbox.Ref) bool { return !ref.IsSpare() }))
}

func TestARestartWithFewerFlagsForgetsNothing(t *testing.T) {
	t.Parallel()
	f, profiles := newFolder(t), profileFile(t, strings.Replace(noTouching, "tools:", "spares: 1, tools:", 1))
	here, err := os.Getwd()
	require.NoError(t, err)
	relative, err := filepath.Rel(here, profiles)
	require.NoError(t, err)
	first := f.start("--config", relative, "--idle-timeout=7h", "--proxy-listen=127.0.0.1:0", "--proxy-url=http://127.0.0.1:9")
	first.requireNoTouching("old")
	require.Eventually(t, func() bool { return f.spares() == 1 }, harness.Patience, 10*time.Millisecond)
	first.stop()
	assert.Zero(t, f.spares(), "spares go with the worker that keeps them")

	// A start that fails changes nothing.
	assert.Contains(t, f.refusal("--config", profiles+".typo", "--idle-timeout=1h"), "no such file")
	assert.Contains(t, f.refusal("--forget=profiles"), `--forget takes all, `)
	assert.Contains(t, f.refusal("--forget=proxy-listen"), "--forget proxy-url")

	second := f.start()
	second.requireNoTouching("old")
	second.requireNoTouching("new")
	assert.Equal(t, events.Duration(7*time.Hour), second.status("new").IdleTimeout)
	assert.Regexp(t, `Egress proxy +http://127.0.0.1:9\n`, second.output())
	assert.Regexp(t, `Remembered +--idle-timeout=7h\n`, second.output())
	assert.Equal(t, profiles, second.ConfigFile)
	second.stop()

	require.NoError(t, os.Remove(profiles))
	assert.Regexp(t, `no such file.*\n.*remembers --config=.*profiles.yaml.* --forget config`, f.refusal())

	third := f.start("--forget=config", "--idle-timeout=8h", "--doze-for=9h")
	third.session("free").Run(": > marker")
	assert.Equal(t, events.Duration(8*time.Hour), third.status("free").IdleTimeout)
	assert.Equal(t, events.Duration(9*time.Hour), third.status("free").DozeFor)
	third.stop()
	assert.Empty(t, third.ConfigFile)

	fourth := f.start("--forget=all")
	assert.NotContains(t, fourth.output(), "Remembered")
	fourth.session("plain").Run("true")
	assert.Equal(t, events.Duration(5*time.Minute), fourth.status("plain").IdleTimeout)
}
