package doctor

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/lullwake/lullwake/internal/podspec"
)

// probesPatience covers the three programs that a trial starts in pods, and their attempts.
const probesPatience = 20 * time.Second

// probe runs lullwake-runner probe in a member, and returns when that ends.
func (k *Cluster) probe(ctx context.Context, in member, stdin io.Reader, stdout io.Writer, args ...string) error {
	request := k.core.RESTClient().Get().Namespace(in.Namespace).Resource("pods").Name(in.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: in.container, Command: append([]string{podspec.RunnerPath, "probe"}, args...),
			Stdin: stdin != nil, Stdout: true, Stderr: true,
		}, scheme.ParameterCodec)
	executor, err := remotecommand.NewWebSocketExecutor(k.streams, http.MethodGet, request.URL().String())
	if err != nil {
		return err
	}
	stderr, complaints := io.Pipe()
	said := make(chan string, 1)
	go func() {
		text, _ := io.ReadAll(stderr) // The pipe only ever closes.
		line, _, _ := strings.Cut(string(text), "\n")
		said <- line
	}()
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: complaints})
	_ = complaints.Close()
	if err != nil {
		return fmt.Errorf("run the probe in the pod %s: %w %.200s", in.Name, err, <-said)
	}
	return nil
}

// listen returns an address of the member on which something listens until stop is called.
func (k *Cluster) listen(ctx context.Context, in member) (address string, stop func(), err error) {
	stdin, holding := io.Pipe()
	stdout, printing := io.Pipe()
	go func() { _ = printing.CloseWithError(k.probe(ctx, in, stdin, printing, "--listen")) }()
	stop = func() {
		_ = holding.Close()
		_, _ = io.Copy(io.Discard, stdout) // until the listener has ended
	}
	var port int
	if _, err := fmt.Fscanln(stdout, &port); err != nil {
		stop()
		return "", nil, err
	}
	return net.JoinHostPort(in.Status.PodIP, strconv.Itoa(port)), stop, nil
}

// dial says, by address, whether the member can connect to each target. No answer is an error.
func (k *Cluster) dial(ctx context.Context, from member, targets ...target) (map[string]bool, error) {
	var addresses []string
	for _, to := range targets {
		addresses = append(addresses, to.address)
	}
	var stdout strings.Builder
	if err := k.probe(ctx, from, nil, &stdout, addresses...); err != nil {
		return nil, err
	}
	lines, open := strings.Split(stdout.String(), "\n"), map[string]bool{}
	for _, address := range addresses {
		open[address] = slices.Contains(lines, address+" open")
		if !open[address] && !slices.Contains(lines, address+" shut") {
			return nil, fmt.Errorf("the probe in the pod %s said nothing of %s", from.Name, address)
		}
	}
	return open, nil
}
