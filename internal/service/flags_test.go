package service

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type settings struct {
	replicas  int
	retention time.Duration
	provider  string
	nats      *NATS
}

func parse(env map[string]string, args ...string) (*settings, error) {
	s := &settings{replicas: 1, retention: time.Hour, provider: "local"}
	f := NewFlags("test")
	f.Var(Number(&s.replicas, 1, 5), "replicas", "")
	f.Var(Duration(&s.retention, time.Second), "output-retention", "")
	f.Var(Choice(&s.provider, "local", "kubernetes"), "provider", "")
	s.nats = NATSFlags(f)
	TemporalFlags(f)
	return s, f.parse(args, func(name string) string { return env[name] })
}

func TestFlagWinsOverVariableOverDefault(t *testing.T) {
	s, err := parse(map[string]string{"LULLWAKE_REPLICAS": "nonsense", "LULLWAKE_OUTPUT_RETENTION": "2d"}, "--replicas", "3")
	require.NoError(t, err)
	assert.Equal(t, 3, s.replicas)
	assert.Equal(t, 48*time.Hour, s.retention)
	assert.Equal(t, "local", s.provider)
}

func TestEveryBadSettingIsNamed(t *testing.T) {
	_, err := parse(map[string]string{"LULLWAKE_OUTPUT_RETENTION": "1ms", "LULLWAKE_TEMPORAL_ADDRESS": "http://temporal"},
		"--replicas=6", "--provider=docker", "--temporal-namespace=", "stray")
	assert.EqualError(t, err, `--replicas="6": must be a whole number from 1 to 5
--provider="docker": must be one of local, kubernetes
test takes only flags, no other arguments
LULLWAKE_OUTPUT_RETENTION="1ms": must be at least 1s
--temporal-namespace (LULLWAKE_TEMPORAL_NAMESPACE) must not be empty
--temporal-address (LULLWAKE_TEMPORAL_ADDRESS) must be host:port`)

	_, err = parse(nil, "--replica=1")
	assert.EqualError(t, err, "unknown flag: --replica")
}

func TestNATSCredentialsAreNeverShown(t *testing.T) {
	s, err := parse(nil, "--nats-url=nats://me:secret@a:1, secret@b:2")
	require.NoError(t, err)
	hosts, err := s.nats.hosts()
	require.NoError(t, err)
	assert.Equal(t, "a:1,b:2", hosts)

	for _, url := range []string{"nats://me:secret%zz@a:1", "http://me:secret@a", "nats://secret/x@a:1", "nats://me:secret@", "nats://secret,x@a:port"} {
		_, err := parse(map[string]string{"LULLWAKE_NATS_URL": url})
		require.ErrorContains(t, err, "LULLWAKE_NATS_URL", url)
		assert.NotContains(t, err.Error(), "secret")
	}
}
