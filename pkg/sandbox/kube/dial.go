package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/podspec"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Dial implements [sandbox.Provider] with one pods/exec stream. Kubernetes starts the command
// after it has opened the stream, so a runner that is missing shows in the first Read.
func (p *Provider) Dial(ctx context.Context, endpoint sandbox.Endpoint) (io.ReadWriteCloser, error) {
	executor, err := p.executor(endpoint)
	var conn io.ReadWriteCloser
	if err == nil {
		conn, err = openStream(ctx, executor)
	}
	// A pod that is missing or not yet running may be there at the next try.
	if err != nil && endpoint.Sidecar && p.lacksSidecar(ctx, endpoint) {
		return nil, fmt.Errorf("%w: its template needs a container named %s", sandbox.ErrNoSidecar, identity.SidecarContainer)
	}
	if denied(err) {
		err = fmt.Errorf("%w: %w", sandbox.ErrDenied, err)
	}
	if err != nil {
		return nil, fmt.Errorf("dial pod %s: %w", endpoint.Name, err)
	}
	return conn, nil
}

func (p *Provider) lacksSidecar(ctx context.Context, endpoint sandbox.Endpoint) bool {
	pod, _ := find(ctx, "pod", endpoint.Name, p.core.Pods(endpoint.Ref.Namespace).Get) // a read that failed shows no lack
	return pod != nil && !slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers),
		func(c corev1.Container) bool { return c.Name == identity.SidecarContainer })
}

func (p *Provider) executor(endpoint sandbox.Endpoint) (remotecommand.Executor, error) {
	container, command := endpoint.Container, []string{podspec.RunnerPath, "attach"}
	if endpoint.Sidecar {
		// The sandbox can write to podspec.RunnerPath, so this is the copy in the sidecar's own image.
		container, command = identity.SidecarContainer, []string{"lullwake-runner", "attach", "--socket", identity.SidecarSocket}
	}
	request := p.core.RESTClient().Post().
		Namespace(endpoint.Ref.Namespace).Resource("pods").Name(endpoint.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: container,
			Command:   command,
			Stdin:     true,
			Stdout:    true,
			Stderr:    true,
		}, scheme.ParameterCodec)
	if err := request.Error(); err != nil {
		return nil, err
	}
	websocket, err := remotecommand.NewWebSocketExecutor(p.rest, http.MethodGet, request.URL().String())
	if err != nil {
		return nil, err
	}
	spdy, err := remotecommand.NewSPDYExecutor(p.rest, http.MethodPost, request.URL())
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
		// SPDY would turn a denial into plain text.
		return httpstream.IsUpgradeFailure(err) && !denied(err) || httpstream.IsHTTPSProxyError(err)
	})
}

// denied reports whether the API server itself, not a proxy, forbade the WebSocket.
func denied(err error) bool {
	upgrade, ok := errors.AsType[*httpstream.UpgradeFailureError](err)
	return ok && apierrors.IsForbidden(upgrade.Cause)
}

// settleTime lets client-go's read loop start. If the connection is closed first, the loop returns
// without ending the goroutines that copy from it.
const settleTime = time.Second

// stream is a running command's standard output and input.
type stream struct {
	stdout *io.PipeReader
	stdin  *io.PipeWriter
	cancel context.CancelFunc
	// settledAt is the earliest that it is cancelled.
	settledAt time.Time
}

func openStream(ctx context.Context, executor remotecommand.Executor) (io.ReadWriteCloser, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// client-go would log each ordinary Close as errors. Real causes reach Read and Write.
	life, cancel := context.WithCancel(klog.NewContext(context.WithoutCancel(ctx), klog.Logger{}))
	remoteStdin, stdin := io.Pipe()
	stdout, remoteStdout := io.Pipe()
	s := &stream{stdout: stdout, stdin: stdin, cancel: cancel}

	opened, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		defer cancel()
		var stderr head
		err := stderr.explain(executor.StreamWithContext(life, remotecommand.StreamOptions{
			// The executor's only sign that the stream is open is that it asks for input.
			Stdin:  announcing{remoteStdin, sync.OnceFunc(func() { close(opened) })},
			Stdout: remoteStdout,
			Stderr: &stderr,
		}))
		_ = remoteStdout.CloseWithError(err)
		_ = remoteStdin.CloseWithError(err)
		ended <- err
	}()

	select {
	case <-opened:
		s.settledAt = time.Now().Add(settleTime)
		return s, nil
	case err := <-ended:
		if err == nil {
			err = errors.New("the stream ended as it opened")
		}
		return nil, err
	case <-ctx.Done():
		return nil, errors.Join(ctx.Err(), s.Close())
	}
}

func (s *stream) Read(p []byte) (int, error)  { return s.stdout.Read(p) }
func (s *stream) Write(p []byte) (int, error) { return s.stdin.Write(p) }

func (s *stream) Close() error {
	time.AfterFunc(time.Until(s.settledAt), s.cancel)
	return errors.Join(s.stdin.Close(), s.stdout.Close())
}

// announcing is a Reader that calls announce before each Read.
type announcing struct {
	reader   io.Reader
	announce func()
}

func (a announcing) Read(p []byte) (int, error) {
	a.announce()
	return a.reader.Read(p)
}

// head keeps the start of what the sandbox writes to standard error.
type head struct {
	mu   sync.Mutex
	kept []byte
}

func (h *head) Write(p []byte) (int, error) {
	const limit = 1024
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kept = append(h.kept, p[:min(len(p), limit-len(h.kept))]...)
	return len(p), nil
}

// explain adds what was written to the cause of a stream's end. A cut stream may have no cause.
func (h *head) explain(err error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	said := bytes.TrimSpace(h.kept)
	switch {
	case len(said) == 0:
		return err
	case err == nil:
		return fmt.Errorf("the stream ended: %q", said)
	}
	return fmt.Errorf("%w: %q", err, said)
}
