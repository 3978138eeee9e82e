package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/test/harness/cluster"
	"github.com/lullwake/lullwake/test/harness/natscluster"
)

// Each volume, each NATS node and the store have a file system of their own, so that one can be full.

const (
	// disksDir is in the node. A run that was killed leaves it to the next.
	disksDir = "/run/lullwake-chaos"

	volumeSize = 64 << 20
	serverSize = 4 << 30
)

type disk struct {
	node cluster.Node
	// dir is where the node has it.
	dir  string
	size int64
}

func (s *system) mountDisks() error {
	node := s.namespace.node
	_ = node.UnmountDisk(disksDir) // There is seldom one.
	if err := node.MountDisk(disksDir, 1<<20); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { return node.UnmountDisk(disksDir) })
	return os.Mkdir(node.Path(volumesDir), 0o755)
}

func (s *system) serverDisk(name string) disk {
	return disk{s.namespace.node, filepath.Join(disksDir, name), serverSize}
}

func (d disk) path() string { return d.node.Path(d.dir) }

func (d disk) mount() error { return d.node.MountDisk(d.dir, d.size) }

// shrink leaves it no room.
func (d disk) shrink() error {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(d.path(), &stat); err != nil || stat.Bfree == 0 {
		return err
	}
	// A size of zero would be no limit.
	return d.node.ResizeDisk(d.dir, int64(max(stat.Blocks-stat.Bfree, 1)*uint64(stat.Bsize)))
}

// keepFull also takes the room that is freed while during runs. It misses if a disk was never full.
func keepFull(ctx context.Context, during func(), disks ...disk) (err error) {
	full, over := context.WithCancel(ctx)
	var filling errgroup.Group
	for _, d := range disks {
		filling.Go(func() error {
			filled := errMissed
			until(full, func() bool {
				// It fails if a write comes between the look and the change.
				if d.shrink() == nil {
					filled = nil
				}
				return false
			})
			if err := d.node.ResizeDisk(d.dir, d.size); err != nil {
				if _, gone := os.Stat(d.path()); gone == nil {
					return err
				}
			}
			return filled
		})
	}
	during()
	over()
	return filling.Wait()
}

// fillWorkspace fills the volume that has the victim's workspace and its runner's journal.
func fillWorkspace(killsRunner bool) func(context.Context, *run, *fault) error {
	return func(ctx context.Context, r *run, f *fault) error {
		volume, lines := r.workspaces.fileOf(f.victim)
		// The commands' own lines must still fit, or the checker would be blind.
		if output, err := exec.CommandContext(ctx, "fallocate", "--keep-size", "--length=1M", lines).CombinedOutput(); err != nil {
			return errors.Join(errMissed, fmt.Errorf("fallocate: %w: %s", err, output))
		}
		return keepFull(ctx, func() {
			if killsRunner && pause(ctx, 3*pollInterval) {
				_ = killRunner(ctx, r, f) // It may have gone to sleep.
			}
			r.hold(ctx, f)
		}, r.namespace.volumeDisk(volume))
	}
}

func fillStore(ctx context.Context, r *run, f *fault) error {
	return keepFull(ctx, func() { r.hold(ctx, f) }, r.serverDisk(r.store.name))
}

func fillNATSNode(ctx context.Context, r *run, f *fault) error {
	node, err := r.workersNATSNode(ctx, f)
	if err != nil {
		return err
	}
	f.target = node.Name
	return r.fillNATS(ctx, f, node)
}

func fillEveryNATSNode(ctx context.Context, r *run, f *fault) error {
	return r.fillNATS(ctx, f, r.nats.Nodes[:]...)
}

// fillNATS ends with a restart, since NATS does not write again without one.
func (r *run) fillNATS(ctx context.Context, f *fault, nodes ...*natscluster.Node) error {
	var disks []disk
	for _, node := range nodes {
		disks = append(disks, r.serverDisk(node.Name))
	}
	if err := keepFull(ctx, func() { r.hold(ctx, f) }, disks...); err != nil {
		return err
	}
	var restarts errgroup.Group
	for _, node := range nodes {
		restarts.Go(func() error {
			node.Kill()
			return node.Start(ctx)
		})
	}
	return restarts.Wait()
}

// checkFullDisk allows that failure only to a session whose volume was full.
func (h *history) checkFullDisk(e *event) (kind, detail string) {
	if len(e.answers) == 0 || e.answers[0].Reason != reasonDiskFull || h.metBy(e, func(f *fault) bool { return f.kind.fillsVolume && f.mayHit(e.session) }) {
		return "", ""
	}
	return wrongAnswer, fmt.Sprintf("was answered %q, though its volume had room", e.answers[0].result)
}
