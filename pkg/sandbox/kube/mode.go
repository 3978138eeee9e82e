package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Suspend implements [sandbox.Provider].
func (p *Provider) Suspend(ctx context.Context, ref sandbox.Ref, fence uint64) (sandbox.Status, error) {
	return p.setMode(ctx, ref, sandboxapi.SandboxOperatingModeSuspended, fence)
}

// Resume implements [sandbox.Provider]. The new pod gets the runner that its template has now.
func (p *Provider) Resume(ctx context.Context, ref sandbox.Ref, fence uint64) (sandbox.Status, error) {
	return p.setMode(ctx, ref, sandboxapi.SandboxOperatingModeRunning, fence)
}

func (p *Provider) setMode(ctx context.Context, ref sandbox.Ref, mode sandboxapi.SandboxOperatingMode, fence uint64) (sandbox.Status, error) {
	return p.change(ctx, ref, func(v *view) (err error) {
		box := v.sandbox
		if box == nil || v.deleting() {
			return nil
		}
		if err := box.admits(fence); err != nil {
			return err
		}
		suspend := mode == sandboxapi.SandboxOperatingModeSuspended
		if fence == box.fence && box.suspend == suspend {
			return nil
		}
		var upgrade []edit
		if box.suspend && !suspend {
			if upgrade, err = p.prepareWake(ctx, *v); err != nil {
				return err
			}
		}
		notes := fenced(v.object, fence)
		if box.suspend != suspend {
			notes[modeSinceAnnotation] = strconv.FormatInt(box.Generation+1, 10)
		}
		edits := []edit{set("/metadata/annotations", notes), set("/spec/operatingMode", mode)}
		patched, err := p.patchSandbox(ctx, v.object, slices.Concat(edits, upgrade))
		if len(upgrade) > 0 && errors.Is(err, sandbox.ErrRefused) {
			keepRunner(ctx, err)
			patched, err = p.patchSandbox(ctx, v.object, edits)
		}
		if err == nil {
			v.sandbox = sandboxFactsOf(patched)
		}
		return err
	})
}

func (box *sandboxFacts) admits(fence uint64) error {
	if fence < box.fence {
		return fmt.Errorf("fence %d is below %d: %w", fence, box.fence, sandbox.ErrStale)
	}
	return nil
}

// fenced returns a copy of a Sandbox's annotations, with another fence.
func fenced(box *sandboxapi.Sandbox, fence uint64) map[string]string {
	notes := map[string]string{}
	maps.Copy(notes, box.Annotations)
	notes[fenceAnnotation] = strconv.FormatUint(fence, 10)
	return notes
}

// prepareWake reads the volumes and the template at once, so that a wake waits for only one of them.
func (p *Provider) prepareWake(ctx context.Context, v view) ([]edit, error) {
	var checking errgroup.Group
	checking.Go(func() error { return p.checkOwnVolumes(ctx, v.sandbox) })
	upgrade, err := p.upgrade(ctx, v)
	if err != nil {
		keepRunner(ctx, err)
	}
	return upgrade, checking.Wait()
}

// keepRunner notes an upgrade that failed, which must not keep anyone from the workspace.
func keepRunner(ctx context.Context, cause error) {
	zerolog.Ctx(ctx).Warn().Err(cause).Msg("the sandbox wakes with the runner that it had, not its template's")
}

// checkOwnVolumes keeps a new pod from mounting what has taken the name of a deleted volume.
func (p *Provider) checkOwnVolumes(ctx context.Context, box *sandboxFacts) error {
	_, volumes, err := p.readParts(ctx, box.Namespace, box.Name, false, box.volumes)
	for _, volume := range volumes {
		if volume != nil && volume.owner.uid != box.UID {
			return taken("PersistentVolumeClaim", volume)
		}
	}
	return err
}

// edit is a step of a JSON patch. A merge patch would replace whole lists of containers, and drop
// the fields that this build does not know.
type edit struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func set(pointer string, value any) edit { return edit{Op: "add", Path: pointer, Value: value} }

// patchOf returns a patch that fails unless the object is as it was read.
func patchOf(object metav1.Object, edits []edit) ([]byte, error) {
	return json.Marshal(append(edits, set("/metadata/uid", object.GetUID()), set("/metadata/resourceVersion", object.GetResourceVersion())))
}

// patchSandbox fails unless the Sandbox, and so its fence, is as it was read.
func (p *Provider) patchSandbox(ctx context.Context, box *sandboxapi.Sandbox, edits []edit, dryRun ...string) (*sandboxapi.Sandbox, error) {
	patch, err := patchOf(box, edits)
	if err != nil {
		return nil, err
	}
	patched, err := p.sandboxes.Sandboxes(box.Namespace).Patch(ctx, box.Name, types.JSONPatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	if err != nil {
		return nil, writeFailed("patch Sandbox", box.Name, err)
	}
	return patched, nil
}
