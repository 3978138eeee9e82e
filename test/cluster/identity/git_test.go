package identity

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func (r *rig) runGit(t *testing.T, args ...string) string {
	cmd := exec.CommandContext(t.Context(), "git", args...)
	cmd.Dir = r.dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// seedRepository gives the git host a project.git, with a README.
func (r *rig) seedRepository(t *testing.T) {
	r.runGit(t, "init", "--initial-branch=main", "seed")
	r.write("seed/README", "cloned\n")
	r.runGit(t, "-C", "seed", "add", ".")
	r.runGit(t, "-C", "seed", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Begin")
	r.runGit(t, "clone", "--bare", "seed", "project.git")
}

// requirePushes adds a commit from the session's clone. Past a mebibyte, git sends it in chunks.
func (r *rig) requirePushes(s *session) {
	pushed := s.Run(`cd project && head -c 2000000 /dev/urandom > large && git add . &&
		git -c user.name=test -c user.email=test@example.com commit -qm Add && git push -q && git rev-parse HEAD`)
	require.Equal(s.t, pushed, r.runGit(s.t, "-C", "project.git", "rev-parse", "main"))
}
