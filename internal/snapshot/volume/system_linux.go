package volume

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

func bootID() []byte {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // A runtime that hides it has none to tell apart.
	return id
}

func inMemory(path string) bool {
	var s unix.Statfs_t
	return unix.Statfs(path, &s) == nil && (s.Type == unix.TMPFS_MAGIC || uint32(s.Type) == unix.RAMFS_MAGIC)
}

func mountPoints() (paths []string, err error) {
	table, err := os.ReadFile("/proc/self/mounts")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 1 {
			paths = append(paths, unescape.Replace(fields[1]))
		}
	}
	return paths, err
}
