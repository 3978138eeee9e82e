package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCopyANameThatIsNotUTF8(t *testing.T) {
	u := newUser(t)
	u.write("caf\xe9", "one", 0o644)
	u.cp("caf\xe9", "S:~").ok()
	assert.Equal(t, "one", u.probe.Run(`cat "$(printf 'caf\351')"`))
	for folder, spelling := range map[string]string{"raw/": "caf\xe9", "listed/": "caf\uFFFDE9", "home/": "~"} {
		u.cp("S:"+spelling, folder).ok()
		assert.Equal(t, u.tree("caf\xe9"), u.tree(folder+"caf\xe9"), folder)
	}
}
