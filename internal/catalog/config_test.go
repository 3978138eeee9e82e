package catalog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const sample = `tenants:
  acme:
    namespace: acme-sandboxes
    profiles: [python, quick]
    defaultProfile: python
  solo:
    profiles: [quick]
profiles:
  python: &python
    pool: python-3.13
    container: main
    idleTimeout: 90
    maxLifetime: 14d
    startTimeout: 1m30s
    commandTimeout: 0
    reopen: true
    concurrent: true
    maxConcurrent: 4
    maxEventSize: 64Ki
    maxOutput: 1.5MiB
    maxFileSize: 2GB
  quick:
    idleTimeout: 2s
    <<: *python
`

var python = Profile{
	Name: "python", Namespace: "acme-sandboxes", Pools: []string{"python-3.13"}, Container: "main",
	ShutdownPolicy: "Delete", TurnTimeout: time.Hour, GracePeriod: 5 * time.Second, EventRate: 50,
	IdleTimeout: 90 * time.Second, MaxLifetime: 14 * 24 * time.Hour, StartTimeout: 90 * time.Second,
	Reopen: true, Concurrent: true, MaxConcurrent: 4,
	MaxEventSize: 65536, MaxOutput: 1572864, MaxFileSize: 2_000_000_000,
}

func parse(t *testing.T, text string) *Catalog {
	t.Helper()
	catalog, err := Parse([]byte(text), DefaultProfile())
	require.NoError(t, err)
	return catalog
}

func resolved(t *testing.T, catalog *Catalog, tenant, profile string) Profile {
	t.Helper()
	p, err := catalog.Resolve(tenant, profile)
	require.NoError(t, err)
	return p
}

func TestResolve(t *testing.T) {
	catalog := parse(t, sample)
	assert.Equal(t, []string{"acme", "solo"}, catalog.Tenants())
	assert.Equal(t, []string{"acme-sandboxes", "lullwake-sandboxes"}, catalog.Namespaces())
	assert.Equal(t, python, resolved(t, catalog, "acme", ""))

	quick := python
	quick.Name, quick.Namespace, quick.IdleTimeout = "quick", "lullwake-sandboxes", 2*time.Second
	assert.Equal(t, quick, resolved(t, catalog, "solo", ""))

	_, err := catalog.Resolve("default", "")
	assert.ErrorIs(t, err, ErrUnknownTenant)
	_, err = catalog.Resolve("solo", "python")
	assert.ErrorIs(t, err, ErrUnknownProfile)
	assert.EqualError(t, err, `unknown profile "python": tenant "solo" has quick`)
}

func TestDefaults(t *testing.T) {
	want := Profile{
		Name: "default", Namespace: "lullwake-sandboxes", Pools: []string{"lullwake-default"}, Container: "sandbox",
		ShutdownPolicy: "Delete", TurnTimeout: time.Hour, GracePeriod: 5 * time.Second, EventRate: 50,
		IdleTimeout: 5 * time.Minute, StartTimeout: 3 * time.Minute, CommandTimeout: time.Hour,
		MaxConcurrent: 16, MaxEventSize: 512 << 10, MaxOutput: 64 << 20, MaxFileSize: 1 << 30,
	}
	for _, text := range []string{"", "# nothing\n", "---\n", "tenants:\nprofiles:\n", "profiles:\n  default:\n", "tenants: {default: {}}"} {
		assert.Equal(t, want, resolved(t, parse(t, text), "default", "default"), "%q", text)
	}
}

func TestBaseAppliesOnlyWhereAProfileIsSilent(t *testing.T) {
	base := DefaultProfile()
	base.IdleTimeout = time.Second
	catalog, err := Parse([]byte("profiles: {default: {}, never: {idleTimeout: 0}}"), base)
	require.NoError(t, err)
	assert.Equal(t, time.Second, resolved(t, catalog, "default", "").IdleTimeout)
	assert.Zero(t, resolved(t, catalog, "default", "never").IdleTimeout)
}

func TestFileAsEditorsSaveIt(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(sample, "\n", "\r\n"),
		"byte-order mark":  "\uFEFF" + sample,
		"UTF-16":           wide,
		"document markers": "---\n" + sample + "---\n",
		"quoted values":    strings.NewReplacer(": 90\n", ": '90'\n", ": true", `: "True"`, ": 4\n", ": \"4\"\n").Replace(sample),
	} {
		assert.Equal(t, python, resolved(t, parse(t, text), "acme", ""), name)
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	const profile = "profiles:\n  p:\n    "
	for text, want := range map[string]string{
		"tenant: {}":            `line 1: unknown key "tenant"; the keys here are hooks, issuers, profiles, tenants`,
		"- a":                   "line 1: want a map",
		"```yaml\nprofiles: {}": "line 1: found character",
		"profiles: p: {}":       "line 1: a key cannot stand here",
		profile + "pool:\u00a0a\n    reopen: true": "line 4: a key cannot stand here",
		"profiles: [a]":                   "line 1: want a map",
		"profiles:\n\tp: {}":              "line 2: found character",
		"profiles:\n  a.b: {}":            `line 2: "a.b" is not a name`,
		"profiles:\n  p: {}\n  p: {}":     `line 3: mapping key "p" already defined at line 2`,
		"profiles: &a\n  <<: *a":          "contains itself",
		"profiles: {}\n---\ntenants: {}":  "line 2: a second document",
		profile + "idletimeout: 5m":       `line 3: unknown key "idletimeout"`,
		profile + "idleTimeout: 5 min":    `line 3: idleTimeout: "5 min" is not a duration`,
		profile + "idleTimeout: -1s":      `line 3: idleTimeout: "-1s" is not a duration`,
		profile + "idleTimeout:":          "line 3: idleTimeout: the value is missing",
		profile + "idleTimeout: [1s]":     "line 3: idleTimeout: want one value",
		profile + "startTimeout: 0":       "line 3: startTimeout: must be above zero",
		profile + "maxOutput: 64mb":       `line 3: maxOutput: "64mb" is not a size`,
		profile + "maxOutput: 0":          `line 3: maxOutput: "0" is not a size`,
		profile + "maxOutput: 99999999Ti": `line 3: maxOutput: "99999999Ti" is not a size`,
		profile + "maxConcurrent: 1.5":    `line 3: maxConcurrent: "1.5" is not a whole number`,
		profile + "reopen: maybe":         `line 3: reopen: "maybe" is neither true nor false`,
		profile + "pool: My_Pool":         `line 3: pool: "My_Pool" is not a Kubernetes name`,

		"tenants:\n  t:\n    profiles: [q]":                                           `line 3: profiles: "q" is not defined; there is default`,
		"tenants:\n  t:\n    profiles: []":                                            "line 3: profiles: the list is empty",
		"profiles: {a: {}, b: {}}":                                                    `line 1: tenant "default" needs a defaultProfile, one of a, b`,
		"profiles: {a: {}, b: {}}\ntenants:\n  t: {profiles: [a], defaultProfile: b}": `line 3: the defaultProfile "b" is not among`,
	} {
		_, err := Parse([]byte(text), DefaultProfile())
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

func TestLoadNamesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "profiles.yaml")
	_, err := Load(path, DefaultProfile())
	assert.ErrorIs(t, err, os.ErrNotExist)

	for _, nothing := range []string{"", "\uFEFF\r\n", "\xff\xfe"} {
		require.NoError(t, os.WriteFile(path, []byte(nothing), 0o600))
		_, err = Load(path, DefaultProfile())
		assert.ErrorContains(t, err, path+" is empty", "%q", nothing)
	}

	require.NoError(t, os.WriteFile(path, []byte("\nnope: 1"), 0o600))
	_, err = Load(path, DefaultProfile())
	assert.ErrorContains(t, err, path+": line 2: ")
}
