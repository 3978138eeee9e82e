package cluster

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	sandboxv1 "sigs.k8s.io/agent-sandbox/api/v1beta1"
	extensionsv1 "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/test/release"
)

const (
	sandboxNamespace = "lullwake-sandboxes"
	defaultName      = "lullwake-default" // of the template and of the pool
)

// A pool is a shipped kustomization of a template and a pool, which share a name, and the image
// that stands in for its sandbox's.
type pool struct{ name, folder, image, standIn string }

var defaultPool = pool{defaultName, "deploy/kustomize/base/sandboxes", "busybox", WorkloadImage}

// applyPools applies pools with nothing changed but their images, and waits for each to
// be full of ready members that match its template.
func (c *clients) applyPools(ctx context.Context, kubectl, root, runnerImage string, pools ...pool) error {
	resources := "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n"
	images := "images:\n" + replaceImage(release.Repository(release.Registry, runnerProgram), runnerImage)
	for _, p := range pools {
		resources += "  - ../../" + p.folder + "\n"
		images += replaceImage(p.image, p.standIn)
	}
	dir := filepath.Join(root, "build", "cluster")
	if err := os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(resources+images), 0o644); err != nil {
		return err
	}
	if err := c.apply(ctx, kubectl, "--kustomize", dir); err != nil {
		return err
	}
	for _, p := range pools {
		if err := c.awaitPool(ctx, p.name); err != nil {
			return err
		}
	}
	return nil
}

func (c *clients) awaitPool(ctx context.Context, name string) error {
	log.Printf("waiting for the pool %s/%s", sandboxNamespace, name)
	return await(ctx, "the pool", func() error {
		api := c.extensions.ExtensionsV1beta1()
		template, err := api.SandboxTemplates(sandboxNamespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		pool, err := api.SandboxWarmPools(sandboxNamespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		sandboxes, err := c.agents.AgentsV1beta1().Sandboxes(sandboxNamespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		return checkPool(pool, template, sandboxes.Items)
	})
}

func replaceImage(name, with string) string {
	repository, tag, _ := strings.Cut(with, ":")
	return fmt.Sprintf("  - {name: %q, newName: %q, newTag: %q}\n", name, repository, tag)
}

// checkPool looks at the members themselves, because the pool's status goes on
// counting those of the previous template.
func checkPool(pool *extensionsv1.SandboxWarmPool, template *extensionsv1.SandboxTemplate, sandboxes []sandboxv1.Sandbox) error {
	want := template.Spec.PodTemplate.Spec
	var members int32
	for _, s := range sandboxes {
		if !metav1.IsControlledBy(&s, pool) || s.DeletionTimestamp != nil {
			continue
		}
		got := s.Spec.PodTemplate.Spec
		if !equality.Semantic.DeepEqual(got.InitContainers, want.InitContainers) || !equality.Semantic.DeepEqual(got.Containers, want.Containers) {
			return fmt.Errorf("%s comes from an earlier template", s.Name)
		}
		switch ready := meta.FindStatusCondition(s.Status.Conditions, string(sandboxv1.SandboxConditionReady)); {
		case ready == nil:
			return fmt.Errorf("%s has no status", s.Name)
		case ready.Status != metav1.ConditionTrue:
			return fmt.Errorf("%s is not ready: %s", s.Name, ready.Message)
		}
		members++
	}
	if replicas := *pool.Spec.Replicas; members < replicas {
		return fmt.Errorf("it has %d of %d members", members, replicas)
	}
	return nil
}
