package podspec

import (
	"net/netip"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/lullwake/lullwake/internal/direct"
)

// RunnerPort returns the port on which the runner is to take direct connections, or zero.
func RunnerPort(pod corev1.PodSpec) uint16 {
	for _, container := range pod.Containers {
		for _, variable := range container.Env {
			if variable.Name != direct.PortVariable {
				continue
			}
			if port, err := strconv.ParseUint(variable.Value, 10, 16); err == nil {
				return uint16(port)
			}
		}
	}
	return 0
}

// RunnerAddress returns that port at the pod's address, or "". The sandbox has no say in either.
func RunnerAddress(pod *corev1.Pod) string {
	ip, err := netip.ParseAddr(pod.Status.PodIP)
	if port := RunnerPort(pod.Spec); err == nil && port != 0 {
		return netip.AddrPortFrom(ip, port).String()
	}
	return ""
}
