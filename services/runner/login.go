package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/lullwake/lullwake/internal/tree"
	"github.com/lullwake/lullwake/services/runner/internal/sink"
)

// This file gives processes what a login would, since a container comes without.

const (
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// defaultUser names an id that the image has no name for.
	defaultUser = "sandbox"
	nobodyID    = 65534
)

// loginEnvironment is the image's variables, and defaults for those that it leaves out.
func loginEnvironment(temp string) map[string]string {
	env := map[string]string{"PATH": defaultPath, "LANG": "C.UTF-8", "TMPDIR": temp}
	for _, pair := range os.Environ() {
		if name, value, ok := strings.Cut(pair, "="); ok && name != podUIDVariable {
			env[name] = value
		}
	}
	name := defaultUser
	if known, err := user.LookupId(strconv.Itoa(os.Getuid())); err == nil {
		name = known.Username
	}
	env["USER"] = cmp.Or(env["USER"], name)
	env["LOGNAME"] = cmp.Or(env["LOGNAME"], env["USER"])
	bash, _ := lookPath("bash", env["PATH"], "/") // Not every image has it.
	env["SHELL"] = cmp.Or(env["SHELL"], bash, "/bin/sh")
	return env
}

// environment lays the command's own variables over the login's.
func (r *runner) environment(dir string, own map[string]string) map[string]string {
	env := maps.Clone(r.login)
	env["LULLWAKE_WORKSPACE"], env["HOME"], env["PWD"] = r.workspace, r.workspace, dir
	bin := filepath.Join(r.private, binFolder)
	env["PATH"], env[runnerVariable] = env["PATH"]+":"+bin, filepath.Join(bin, binaryName)
	env[sink.Variable], env[logsVariable] = r.sink.URL(""), filepath.Join(r.private, logsFolder)
	maps.Copy(env, own)
	return env
}

// disinherit keeps from commands what the runner's own parent left it: open files and ignored signals.
func disinherit() {
	// A child gets the default action for a signal that is caught. SIGPIPE is among them because
	// whoever read the log may be gone.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

// clearTemp leaves an empty folder. One that is there stays, since a pod mounts it at /tmp too.
func (r *runner) clearTemp() {
	if info, err := os.Lstat(r.temp); err != nil || !info.IsDir() {
		_, _ = os.Remove(r.temp), os.Mkdir(r.temp, 0o700) // On a full volume, the next command tries again.
		return
	}
	entries, err := os.ReadDir(r.temp)
	for _, entry := range entries {
		err = errors.Join(err, tree.RemoveAll(context.WithoutCancel(r.ctx), filepath.Join(r.temp, entry.Name())))
	}
	if err != nil {
		r.log.Warn().Err(err).Msg("some temporary files are still there")
	}
}

// writeUsers writes a passwd and a group file that know this process's ids, for a pod to mount in
// /etc. Nothing in the pod could change the image's own.
func writeUsers(dir string) error {
	var passwd, group string
	uid, gid := os.Getuid(), os.Getgid()
	names := map[int]string{0: "root", nobodyID: "nobody"}
	for _, id := range []int{0, nobodyID} {
		if id != uid {
			passwd += fmt.Sprintf("%s:x:%d:%[2]d::/:/bin/sh\n", names[id], id)
		}
		if id != gid {
			group += fmt.Sprintf("%s:x:%d:\n", names[id], id)
		}
	}
	passwd += fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", cmp.Or(names[uid], defaultUser), uid, gid, filepath.Join(defaultRoot, workspaceFolder))
	group += fmt.Sprintf("%s:x:%d:\n", cmp.Or(names[gid], defaultUser), gid)
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "passwd"), []byte(passwd), 0o644),
		os.WriteFile(filepath.Join(dir, "group"), []byte(group), 0o644),
	)
}
