package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const cgroupMount = "/sys/fs/cgroup"

// mountsUnder returns the mount points at or below dir, which has no space in
// its name, whose type starts with fstype. table is in the format of /proc/mounts.
func mountsUnder(table, dir, fstype string) []string {
	var points []string
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) >= 3 && strings.HasPrefix(fields[1]+"/", dir+"/") && strings.HasPrefix(fields[2], fstype) {
			points = append(points, fields[1])
		}
	}
	return points
}

func hostMounts(dir, fstype string) ([]string, error) {
	table, err := os.ReadFile("/proc/self/mounts")
	return mountsUnder(string(table), dir, fstype), err
}

// createCgroups makes the parent of all pods' cgroups in each hierarchy: v1
// has one for each controller, and v2 one in all.
func createCgroups() error {
	hierarchies, err := hostMounts(cgroupMount, "cgroup")
	if err != nil {
		return err
	}
	if len(hierarchies) == 0 {
		return fmt.Errorf("no cgroup hierarchy is mounted under %s", cgroupMount)
	}
	if slices.Contains(hierarchies, cgroupMount) {
		if err := delegateControllers(cgroupMount); err != nil {
			return err
		}
	}
	for _, hierarchy := range hierarchies {
		if err := os.MkdirAll(filepath.Join(hierarchy, cgroupName), 0o755); err != nil {
			return err
		}
	}
	return nil
}

// delegateControllers offers the children of a v2 cgroup the controllers that
// the kubelet insists on if the kernel has them.
func delegateControllers(dir string) error {
	available, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	var enable []string
	for _, name := range strings.Fields(string(available)) {
		if slices.Contains([]string{"cpu", "cpuset", "hugetlb", "memory", "pids"}, name) {
			enable = append(enable, "+"+name)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte(strings.Join(enable, " ")), 0o644); err != nil {
		return fmt.Errorf("enabling cgroup controllers (in a container, first move its processes out of its root cgroup): %w", err)
	}
	return nil
}

// cgroups lists the cluster's cgroups in every hierarchy, parents first.
func cgroups() ([]string, error) {
	hierarchies, err := hostMounts(cgroupMount, "cgroup")
	if err != nil {
		return nil, err
	}
	var dirs []string
	for _, hierarchy := range hierarchies {
		err := filepath.WalkDir(filepath.Join(hierarchy, cgroupName), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return ignoreMissing(err)
		})
		if err != nil {
			return nil, err
		}
	}
	return dirs, nil
}

// thawCgroups lets killed processes die: under v1, frozen ones cannot.
func thawCgroups() error {
	dirs, err := cgroups()
	for _, dir := range dirs {
		state := filepath.Join(dir, "freezer.state")
		if _, missing := os.Stat(state); missing == nil {
			err = errors.Join(err, os.WriteFile(state, []byte("THAWED"), 0o644))
		}
	}
	return err
}

// removeCgroups fails while any of them holds a process.
func removeCgroups() error {
	dirs, err := cgroups()
	if err != nil {
		return err
	}
	for _, dir := range slices.Backward(dirs) {
		if err := ignoreMissing(os.Remove(dir)); err != nil {
			return err
		}
	}
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
