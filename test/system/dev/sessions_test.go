//go:build !cluster

package dev

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

const noTouching = "profiles: {default: {tools: {exec: {deny: [touch]}}}}"

func profileFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "profiles.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (r *run) requireNoTouching(name string) {
	r.t.Helper()
	session := r.session(name)
	require.Equal(r.t, events.ReasonDenied, session.Result(session.Exec("touch marker")).Reason)
	require.Equal(r.t, "hi\n", session.Run("echo hi"))
}

func (r *run) client() *client.Client {
	r.t.Helper()
	c, err := client.Connect(r.NATSURL, "default", client.WithSource(harness.Source))
	require.NoError(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

func (r *run) status(name string) events.Status {
	r.t.Helper()
	c := r.client()
	defer c.Close()
	status, err := c.Session(name).Status(r.t.Context())
	require.NoError(r.t, err)
	return status
}
