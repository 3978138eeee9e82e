package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDozingFromTheCommandLine(t *testing.T) {
	u := newUser(t)
	assert.Contains(t, u.command("open", u.name, "--memory", "512m").fails(1), "such as 512Mi")
	assert.Contains(t, u.command("open", u.name, "--cpu", "lots").fails(1), "number of cores")
	u.command("open", u.name, "--doze-for", "10h30m", "-l", "test="+u.name).ok()
	u.sh("sleep 600 & echo $! > pid")
	assert.Equal(t, u.name+" is dozing\n", u.command("suspend", u.name, "--doze").ok())
	assert.Regexp(t, `(?s)State: +dozing for \w+, and suspends in 10h\n.*Doze for: +10h30m\n`, u.command("status", u.name).ok())
	assert.Regexp(t, u.name+` +dozing `, u.command("ls", "-l", "test="+u.name, "--state", "dozing").ok())
	u.sh("kill $(cat pid)")

	u.command("suspend", u.name).ok()
	assert.Equal(t, u.name+" is suspended\n", u.command("suspend", u.name, "--doze").ok())
}

func TestMCPDozing(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	assert.Contains(t, m.fails("session_open", arguments{"memory": "lots"}), "such as 512Mi")
	assert.Equal(t, "1h", m.ok("session_open", arguments{"doze_for": "1h"}).fields["doze_for"])
	m.ok("bash", arguments{"command": "sleep 600 & echo $! > pid"})
	dozing := m.ok("session_suspend", arguments{"doze": true}).fields
	assert.Equal(t, "dozing", dozing["state"])
	assert.NotEmpty(t, dozing["suspends_at"])
	assert.Contains(t, m.ok("bash", arguments{"command": "kill $(cat pid) && echo $((6*7))"}).text, "42")
}
