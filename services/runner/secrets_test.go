package runner_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
)

func TestSecretsAreMaskedInOutput(t *testing.T) {
	const first, second = "lwk1_0123456789a.first-secret", "lwk1_0123456789a.later-secret"
	masked := first[:16] + strings.Repeat("*", len(first)-16)
	s := attachedWith(t, wire.Setup{Secrets: []string{first}})
	r := s.exec(shell("echo http://u:" + first + "@proxy; echo " + first + " >&2"))
	require.Equal(t, "http://u:"+masked+"@proxy\n", string(r.stdout))
	require.Equal(t, masked+"\n", string(r.stderr))
	require.Equal(t, r.stdout, r.Command.StdoutTail)

	key := s.spawn("mkfifo go; printf " + first[:20] + "; cat go; echo " + first[20:] + " " + second)
	s.awaitOutput(key, masked[:20])
	s.setup.Secrets = []string{second}
	s.attach()
	s.sh(": > go")
	require.Equal(t, masked+" "+masked+"\n", string(s.wait(key).Command.StdoutTail))

	require.Contains(t, s.exec(&wire.Exec{Argv: []string{first}}).Message, masked)
	s.sh("lullwake-runner emit com.example.note " + first)
	require.Contains(t, string(s.emitted[0].Event), masked)
}
