package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// kubeletSysctls are settings of the whole machine that the kubelet overwrites
// unless it finds these values. The node shows it files that hold them.
var kubeletSysctls = map[string]string{
	"kernel/keys/root_maxbytes": "25000000",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
}

// isolateFiles replaces the folders in which Kubernetes and containerd write,
// some by paths that cannot be configured, with the node's own.
func isolateFiles(tools string) error {
	for _, m := range []struct {
		source, target, fstype string
		flags                  uintptr
	}{
		{"", "/", "", unix.MS_REC | unix.MS_PRIVATE}, // from here on, nothing reaches the host
		{"proc", "/proc", "proc", 0},
		{tools, toolsDir, "", unix.MS_BIND}, // the user's cache may lie under a folder hidden next
		{libDir, "/var/lib", "", unix.MS_BIND},
		{logDir, "/var/log", "", unix.MS_BIND},
		{"tmpfs", "/run", "tmpfs", 0},
		{"", "/", "", unix.MS_REC | unix.MS_SHARED}, // among the node's containers, as the kubelet expects
	} {
		if err := unix.Mount(m.source, m.target, m.fstype, m.flags, ""); err != nil {
			return fmt.Errorf("mounting %s: %w", m.target, err)
		}
	}
	for name, value := range kubeletSysctls {
		file := filepath.Join("/run", "sysctl."+filepath.Base(name))
		if err := os.WriteFile(file, []byte(value+"\n"), 0o644); err != nil {
			return err
		}
		if err := unix.Mount(file, filepath.Join("/proc/sys", name), "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("covering the sysctl %s: %w", name, err)
		}
	}
	return nil
}

// setUpNetwork gives the node a bridge for its pods, and no uplink.
func setUpNetwork(ctx context.Context) error {
	if err := unix.Sethostname([]byte(nodeName)); err != nil {
		return fmt.Errorf("setting the host name: %w", err)
	}
	ip := command(ctx, nil, "ip", "-batch", "-")
	ip.Stdin = strings.NewReader(strings.Join([]string{
		"link set lo up",
		// Without an address of its own, a bridge changes it as pods come and go.
		"link add " + bridge + " address 02:00:00:00:00:01 type bridge",
		"address add " + nodeIP + "/24 dev " + bridge,
		"link set " + bridge + " up",
		"route add default dev " + bridge,
	}, "\n") + "\n")
	if err := run(ip); err != nil {
		return err
	}
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		return err
	}
	if err := os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", []byte("1"), 0); err != nil {
		return fmt.Errorf("network policies need the kernel module br_netfilter; load it with modprobe: %w", err)
	}
	return nil
}
