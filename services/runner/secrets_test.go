package runner_test

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/tunnel"
	"github.com/lullwake/lullwake/internal/tunnel/console"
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

func TestSecretsAreMaskedInATerminal(t *testing.T) {
	const secret = "lwk1_0123456789a.secret"
	s := attachedWith(t, wire.Setup{Secrets: []string{secret}})
	conn, err := net.Dial("unix", filepath.Join(s.dir, "sock"))
	require.NoError(t, err)
	defer conn.Close()
	terminal := &tunnel.Terminal{Name: "t", Holder: "me", Argv: []string{"sh", "-c", "stty -echo; printf " + secret[:18] + "; read -r _; printf " + secret[18:]}}
	order := tunnel.Order{Request: tunnel.Request{Version: tunnel.Version, Terminal: terminal}, Owner: owner, PodUID: podUID}
	stream, err := tunnel.DialLink(t.Context(), conn).Open(t.Context(), order, nil)
	require.NoError(t, err)
	var shown []byte
	for m := (console.Message{}); m.Kind != console.Exit; {
		m, err = console.Read(stream)
		require.NoError(t, err)
		if shown = append(shown, m.Data...); len(m.Data) > 0 && len(shown) == 18 {
			require.NoError(t, console.Write(stream, console.Message{Kind: console.Data, Data: []byte("\n")}))
		}
	}
	require.Equal(t, secret[:16]+"*******", string(shown))
}
