package files

import (
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// userNamespace starts the names of the extended attributes that events can read and write.
	userNamespace = "user."
	// maxAttribute is Linux's limit on an extended attribute, and on the list of their names.
	maxAttribute = 64 << 10
)

func isUsers(name string) bool { return strings.HasPrefix(name, userNamespace) }

// extendedAttributes follows no symlink, and leaves out privileges.
func extendedAttributes(path string) map[string][]byte {
	attributes := map[string][]byte{}
	if n, _ := unix.Llistxattr(path, nil); n <= 0 {
		return attributes
	}
	buffer := make([]byte, maxAttribute)
	n, _ := unix.Llistxattr(path, buffer)
	for name := range strings.SplitSeq(string(buffer[:max(n, 0)]), "\x00") {
		if name == "" || strings.HasPrefix(name, "security.") {
			continue
		}
		if n, err := unix.Lgetxattr(path, name, buffer); err == nil {
			attributes[name] = slices.Clone(buffer[:n])
		}
	}
	return attributes
}

func userAttributes(path string) map[string][]byte {
	attributes := extendedAttributes(path)
	maps.DeleteFunc(attributes, func(name string, _ []byte) bool { return !isUsers(name) })
	return attributes
}

// shownAttributes returns those that a write could have given.
func shownAttributes(path string) (shown map[string]string) {
	all, room := userAttributes(path), events.MaxAttributesSize
	for _, full := range slices.Sorted(maps.Keys(all)) {
		name, value := strings.TrimPrefix(full, userNamespace), string(all[full])
		if len(name)+len(value) > room || events.CheckAttributes(map[string]string{name: value}) != nil {
			continue
		}
		if shown == nil {
			shown = map[string]string{}
		}
		shown[name], room = value, room-len(name)-len(value)
	}
	return shown
}

// setAttributes leaves the file's as they are if wanted is nil.
func setAttributes(file *os.File, wanted map[string]string) error {
	if wanted == nil {
		return nil
	}
	for name := range userAttributes(policy.RealPath(file.Name(), nil)) {
		if _, kept := wanted[strings.TrimPrefix(name, userNamespace)]; !kept && unix.Fremovexattr(int(file.Fd()), name) != nil {
			return errTraits
		}
	}
	for name, value := range wanted {
		if unix.Fsetxattr(int(file.Fd()), userNamespace+name, []byte(value), 0) != nil {
			return errTraits
		}
	}
	return nil
}
