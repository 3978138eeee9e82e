package catalog

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func loaded(t *testing.T, text string) (*Catalog, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "profiles.yaml")
	write(t, path, text)
	catalog, err := Load(path, DefaultProfile())
	require.NoError(t, err)
	return catalog, path
}

// settle reloads a file that has changed, which the first reading must leave alone.
func settle(t *testing.T, catalog *Catalog) (bool, error) {
	t.Helper()
	assertNoNews(t, catalog)
	return catalog.reload()
}

func assertNoNews(t *testing.T, catalog *Catalog) {
	t.Helper()
	changed, err := catalog.reload()
	assert.NoError(t, err)
	assert.False(t, changed)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestBadFileIsRefusedOnceAndTheLastGoodOneStays(t *testing.T) {
	catalog, path := loaded(t, "tenants: {first: {}}")
	changed := catalog.Changed()
	for text, cause := range map[string]string{
		"tenants:\n  second:\n    qouta: {}":  path + `: line 3: unknown key "qouta"`,
		"tenants:\n  second: {\n":             path + ": line 2: ",
		"tenants: {second: {}}\nhooks: {h: }": path + `: line 2: "h" needs the key signature`,
		" \n":                                 path + " is empty",
	} {
		write(t, path, text)
		_, err := settle(t, catalog)
		assert.ErrorContains(t, err, cause)
		assertNoNews(t, catalog)
	}
	require.NoError(t, os.Remove(path))
	_, err := settle(t, catalog)
	assert.ErrorIs(t, err, os.ErrNotExist)
	assert.Equal(t, []string{"first"}, catalog.Tenants())
	assert.False(t, isClosed(changed))

	write(t, path, "tenants: {second: {}}")
	_, err = settle(t, catalog)
	require.NoError(t, err)
	assert.Equal(t, []string{"second"}, catalog.Tenants())
	assert.True(t, isClosed(changed))
	assert.False(t, isClosed(catalog.Changed()))
}

func TestHalfWrittenFileIsNotTaken(t *testing.T) {
	catalog, path := loaded(t, "tenants:\n  a:\n  b:\n")
	write(t, path, "tenants:\n  a:\n")
	assertNoNews(t, catalog)
	write(t, path, "tenants:\n  a:\n  b:\n  c:\n")
	_, err := settle(t, catalog)
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b", "c"}, catalog.Tenants())
}

type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestFollowSeesALinkSwappedAsInAConfigMap(t *testing.T) {
	path := filepath.Join(t.TempDir(), "profiles.yaml")
	swap := func(text string) {
		target := filepath.Join(t.TempDir(), "data")
		write(t, target, text)
		require.NoError(t, os.Symlink(target, path+".next"))
		require.NoError(t, os.Rename(path+".next", path))
	}
	swap("tenants: {first: {}}")
	catalog, err := Load(path, DefaultProfile())
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	log := make(logLines, 8)
	go func() {
		defer close(log)
		catalog.Follow(zerolog.New(log).WithContext(ctx))
	}()

	swap("\ntenants: []")
	assert.Regexp(t, "line 2: want a map.*"+RefusedMessage, <-log)
	swap("tenants: {second: {}}")
	assert.Contains(t, <-log, ReloadedMessage)
	assert.Equal(t, []string{"second"}, catalog.Tenants())
}
