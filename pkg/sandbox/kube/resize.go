package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"

	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	// sizeAnnotation, on the Sandbox, holds a [sizeNote].
	sizeAnnotation = "lullwake.dev/size"
	// nodePatience is how long a node has to answer a resize, unless the caller has less time.
	nodePatience = time.Minute
)

// sizeNote is written with the fence, before the pod is: a resize cannot write the pod's own metadata.
type sizeNote struct {
	Pod types.UID `json:"pod"`
	// Full is what it has when it is not shrunk. Its template cannot say, as admission may add to that.
	Full sizes `json:"full"`
	// Asked is what the last call was about to write, if the pod still had this resource version.
	Asked   sizes  `json:"asked,omitempty"`
	Version string `json:"version,omitempty"`
}

var errPodGone = errors.New("the pod is gone")

var _ sandbox.Resizer = (*Provider)(nil)

// Shrink implements [sandbox.Resizer].
func (p *Provider) Shrink(ctx context.Context, ref sandbox.Ref, podUID string, fence uint64) error {
	_, err := resizing{p, ref, types.UID(podUID), fence}.ask(ctx, sizes.shrunk)
	return unlessGone(err)
}

// Restore implements [sandbox.Resizer].
func (p *Provider) Restore(ctx context.Context, ref sandbox.Ref, podUID string, fence uint64) error {
	r := resizing{p, ref, types.UID(podUID), fence}
	changes, err := r.ask(ctx, unchanged)
	switch refused := errors.Is(err, sandbox.ErrNoResize); {
	case err == nil:
		err = r.await(ctx, changes)
	case refused && changes:
		// It stays shrunk, which only another pod can cure.
		return fmt.Errorf("%w: %s", sandbox.ErrNeverRoom, err.Error())
	case refused:
		return nil
	}
	return unlessGone(err)
}

// Resize implements [sandbox.Resizer]. The Sandbox gets the size only once a node has granted it,
// because a pod that no node can take would keep the session from its workspace.
func (p *Provider) Resize(ctx context.Context, ref sandbox.Ref, podUID string, fence uint64, size sandbox.Size) error {
	r := resizing{p, ref, types.UID(podUID), fence}
	if podUID == "" {
		return r.prescribe(ctx, size)
	}
	changes, err := r.ask(ctx, func(full sizes, pod *corev1.Pod) (sizes, error) { return full.with(pod, size) })
	if err != nil {
		return err
	}
	if err = r.await(ctx, changes); err == nil {
		err = r.keep(ctx, size.Container)
	}
	if err != nil {
		// Left as it is, a node would grant it once it had room.
		if _, undoing := r.ask(ctx, unchanged); unlessGone(undoing) != nil {
			return undoing
		}
	}
	return err
}

func unchanged(full sizes, _ *corev1.Pod) (sizes, error) { return full, nil }

func unlessGone(err error) error {
	if errors.Is(err, errPodGone) {
		return nil
	}
	return err
}

// resizing is one attempt's dealings with one pod.
type resizing struct {
	provider *Provider
	ref      sandbox.Ref
	podUID   types.UID
	fence    uint64
}

// ask writes the sizes that choose makes of the pod's full ones, and reports whether they differ
// from those it had.
func (r resizing) ask(ctx context.Context, choose func(sizes, *corev1.Pod) (sizes, error)) (changes bool, err error) {
	err = whileRaced(func() error {
		box, pod, err := r.read(ctx)
		if err != nil {
			return err
		}
		var last sizeNote
		if json.Unmarshal([]byte(box.Annotations[sizeAnnotation]), &last) != nil || last.Pod != pod.UID {
			last = sizeNote{Pod: pod.UID, Full: sizesOf(pod)}
		}
		wanted, err := choose(last.Full, pod)
		if err != nil {
			return err
		}
		if changes = len(wanted.edits(pod)) > 0; !changes && last.Version == pod.ResourceVersion && len(last.Asked.edits(pod)) > 0 {
			// An earlier call has passed the fence, and may yet write. Once it is done for it, it cannot.
			if err := r.write(ctx, pod, last.Asked); !errors.Is(err, sandbox.ErrNoResize) && !errors.Is(err, sandbox.ErrNoRoom) {
				return cmp.Or(err, errRaced)
			}
		}
		if err := r.note(ctx, box, sizeNote{pod.UID, last.Full, wanted, pod.ResourceVersion}); err != nil || !changes {
			return err
		}
		return r.write(ctx, pod, wanted)
	})
	return changes, err
}

// write fails unless the pod is as it was read.
func (r resizing) write(ctx context.Context, pod *corev1.Pod, wanted sizes) error {
	patch, err := patchOf(pod, wanted.edits(pod))
	if err == nil {
		_, err = r.provider.core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.JSONPatchType, patch, metav1.PatchOptions{}, "resize")
	}
	return resizeFailed(pod.Name, err)
}

func (r resizing) read(ctx context.Context) (*sandboxapi.Sandbox, *corev1.Pod, error) {
	v, err := r.provider.read(ctx, r.ref)
	switch {
	case err != nil:
		return nil, nil, err
	case v.sandbox == nil || v.deleting():
		return nil, nil, errPodGone
	}
	if err := v.sandbox.admits(r.fence); err != nil {
		return nil, nil, err
	}
	pod, err := find(ctx, "pod", v.sandbox.Name, r.provider.core.Pods(r.ref.Namespace).Get)
	if err == nil && (pod == nil || pod.UID != r.podUID || pod.DeletionTimestamp != nil) {
		err = errPodGone
	}
	return v.object, pod, err
}

func (r resizing) note(ctx context.Context, box *sandboxapi.Sandbox, note sizeNote, edits ...edit) error {
	text, err := json.Marshal(note)
	if err != nil {
		return err
	}
	notes := fenced(box, r.fence)
	notes[sizeAnnotation] = string(text)
	_, err = r.provider.patchSandbox(ctx, box, append(edits, set("/metadata/annotations", notes)))
	return ruledOut(err)
}

// await returns the node's answer.
func (r resizing) await(ctx context.Context, changed bool) error {
	patience := nodePatience
	if deadline, ok := ctx.Deadline(); ok {
		// The other half is for taking the request back.
		patience = min(patience, time.Until(deadline)/2)
	}
	wait, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for range retry.Tries(wait, retry.Doubling(100*time.Millisecond, 500*time.Millisecond)) {
		_, pod, err := r.read(ctx)
		if err != nil || !changed && !reportsSizes(pod) {
			return err
		}
		if granted, err := nodesAnswer(pod); granted || err != nil {
			return err
		}
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("%w: its node did not answer within %s", sandbox.ErrNoResize, patience.Round(time.Second)))
}

// keep makes the pod's present size its full one, and that of a container in each later pod.
func (r resizing) keep(ctx context.Context, container string) error {
	return whileRaced(func() error {
		box, pod, err := r.read(ctx)
		if err != nil {
			return err
		}
		full := sizesOf(pod)
		return r.note(ctx, box, sizeNote{Pod: pod.UID, Full: full}, full.forLaterPods(box, container))
	})
}

// prescribe gives later pods a size, and leaves alone any that there is.
func (r resizing) prescribe(ctx context.Context, size sandbox.Size) error {
	return whileRaced(func() error {
		v, err := r.provider.read(ctx, r.ref)
		if err != nil || v.sandbox == nil || v.deleting() {
			return err
		}
		next := &corev1.Pod{Spec: v.object.Spec.PodTemplate.Spec}
		wanted, err := sizesOf(next).with(next, size)
		if err = cmp.Or(v.sandbox.admits(r.fence), err); err != nil {
			return err
		}
		edits := []edit{wanted.forLaterPods(v.object, size.Container), set("/metadata/annotations", fenced(v.object, r.fence))}
		_, err = r.provider.patchSandbox(ctx, v.object, edits)
		return ruledOut(err)
	})
}

func (s sizes) forLaterPods(box *sandboxapi.Sandbox, container string) edit {
	i := slices.IndexFunc(box.Spec.PodTemplate.Spec.Containers, func(c corev1.Container) bool { return c.Name == container })
	return set(fmt.Sprintf("/spec/podTemplate/spec/containers/%d/resources", i), s[container])
}

func resizeFailed(pod string, err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		return fmt.Errorf("%w in the namespace: %w", sandbox.ErrNeverRoom, err)
	case apierrors.IsNotFound(err) && !isMissing(err, pod):
		return fmt.Errorf("%w: the cluster has no pods/resize, which came with Kubernetes 1.33", sandbox.ErrNoResize)
	}
	return ruledOut(writeFailed("resize pod", pod, err))
}

// ruledOut keeps a resize that is refused from passing for a sandbox that is.
func ruledOut(err error) error {
	if errors.Is(err, sandbox.ErrRefused) {
		return fmt.Errorf("%w: %s", sandbox.ErrNoResize, err.Error())
	}
	return err
}
