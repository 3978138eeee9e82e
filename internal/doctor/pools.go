package doctor

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/podspec"
)

// A poolUse is a pool, and the profiles that claim from it.
type poolUse struct {
	namespace, name string
	profiles        []catalog.Profile
}

func (u poolUse) String() string { return u.namespace + "/" + u.name }

func poolsIn(catalog *catalog.Catalog, namespace string) (uses []poolUse) {
	for _, tenant := range catalog.Tenants() {
		for _, profile := range catalog.Profiles(tenant) {
			if profile.Namespace != namespace {
				break
			}
			for _, pool := range profile.Pools {
				i := slices.IndexFunc(uses, func(u poolUse) bool { return u.name == pool })
				if i < 0 {
					i, uses = len(uses), append(uses, poolUse{namespace: namespace, name: pool})
				}
				uses[i].profiles = append(uses[i].profiles, profile)
			}
		}
	}
	return uses
}

// pool checks a pool and its template, which it returns if there is one.
func (k *Cluster) pool(ctx context.Context, use poolUse) *claimapi.SandboxTemplate {
	pool, err := k.claims.SandboxWarmPools(use.namespace).Get(ctx, use.name, metav1.GetOptions{})
	if err != nil {
		k.report.on("pool", use.String(), missing(err, "the profile "+use.profiles[0].Name+" names a SandboxWarmPool that does not exist",
			"Apply it with its template, or have the profile name one of these:\nkubectl -n "+use.namespace+" get sandboxwarmpools"))
		return nil
	}
	templateName := use.namespace + "/" + pool.Spec.TemplateRef.Name
	template, err := k.claims.SandboxTemplates(use.namespace).Get(ctx, pool.Spec.TemplateRef.Name, metav1.GetOptions{})
	if err != nil {
		k.report.on("template", templateName, missing(err, "the pool "+use.name+" names a SandboxTemplate that does not exist",
			"Apply it, or have the pool name one of these:\nkubectl -n "+use.namespace+" get sandboxtemplates"))
		return nil
	}
	k.report.on("pool", use.String(), k.members(ctx, pool, use.profiles[0].StartTimeout))
	k.report.on("template", templateName, k.template(template, use.profiles))
	return template
}

// stuck matches the explanations of a pod that waiting will not help.
var stuck = regexp.MustCompile(`ErrImage|BackOff|InvalidImageName|CreateContainer|is forbidden|is invalid`)

func (k *Cluster) members(ctx context.Context, pool *claimapi.SandboxWarmPool, startTimeout time.Duration) Finding {
	wanted := *cmp.Or(pool.Spec.Replicas, new(int32(1)))
	tally := fmt.Sprintf("%d of %d ready", pool.Status.ReadyReplicas, wanted)
	if pool.Status.ReadyReplicas >= wanted {
		return pass("%s", tally)
	}
	kubectl := "kubectl -n " + pool.Namespace
	fix := fmt.Sprintf("Run doctor again in a minute. If it is not filling, its events say why:\n%s describe sandboxwarmpool/%s", kubectl, pool.Name)
	if pool.Status.Selector == "" {
		return warn(tally, fix)
	}
	members, err := k.sandboxes.Sandboxes(pool.Namespace).List(ctx, metav1.ListOptions{LabelSelector: pool.Status.Selector})
	if err != nil {
		return unread(err)
	}
	message := tally
	for _, member := range members.Items {
		why := whyUnready(member.Status.Conditions)
		if why == "" || member.DeletionTimestamp != nil {
			continue
		}
		if message = tally + ": " + why; stuck.MatchString(why) || time.Since(member.CreationTimestamp.Time) > startTimeout {
			const fix = "Correct the template %s, or give its pod the image, volume, quota or node that it lacks:\n%s describe sandbox/%s pod/%[3]s"
			return fail(message, fmt.Sprintf(fix, pool.Spec.TemplateRef.Name, kubectl, member.Name))
		}
	}
	return warn(message, fix)
}

func whyUnready(conditions []metav1.Condition) string {
	for _, kind := range []string{string(corev1.PodScheduled), string(sandboxapi.SandboxConditionReady)} {
		if condition := meta.FindStatusCondition(conditions, kind); condition != nil && condition.Status == metav1.ConditionFalse {
			return cmp.Or(condition.Message, condition.Reason)
		}
	}
	return ""
}

func (k *Cluster) template(template *claimapi.SandboxTemplate, profiles []catalog.Profile) Finding {
	pod := template.Spec.PodTemplate.Spec
	_, hasBroker := k.deployed["broker"]
	for _, p := range profiles {
		switch {
		case !slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == p.Container }):
			return fail(fmt.Sprintf("it has no container %s, where the profile %s expects the runner", p.Container, p.Name),
				"Rename the container, or set the profile's container.")
		case len(k.deployed) > 0 && p.Identity && !k.attests():
			return fail("the profile "+p.Name+" has identity, and no broker attests pods", "Add the component identity to the overlay.")
		case len(k.deployed) > 0 && p.Egress != nil && !hasBroker:
			return fail("the profile "+p.Name+" has egress, and there is no broker", "Add the component egress to the overlay.")
		}
	}
	lasting := slices.IndexFunc(profiles, func(p catalog.Profile) bool { return !p.Ephemeral })
	var claims []string
	for _, claim := range template.Spec.VolumeClaimTemplates {
		claims = append(claims, claim.Name)
	}
	grace := time.Duration(*cmp.Or(pod.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))) * time.Second
	hurried := slices.IndexFunc(profiles, func(p catalog.Profile) bool { return p.GracePeriod >= grace })
	switch {
	case lasting >= 0 && podspec.Volatile(pod, claims...):
		// A session may be allowed to bring one.
		verdict := warn
		if template.Spec.VolumeClaimTemplatesPolicy == claimapi.VolumeClaimTemplatesPolicyDisallowed {
			verdict = fail
		}
		return verdict("it has no persistent volume at /sandbox, so a session of the profile "+profiles[lasting].Name+" that brings none is refused",
			"Give it a volume for /sandbox, or say ephemeral: true in the profile.")
	case lasting >= 0 && template.Spec.FailedPodPolicy != sandboxapi.FailedPodPolicyRecreate:
		return warn("an evicted pod would strand its session", "Set failedPodPolicy: Recreate in the template.")
	case hurried >= 0:
		return warn(fmt.Sprintf("its pods are killed %s after they are told to stop, which cuts short the gracePeriod of the profile %s",
			grace, profiles[hurried].Name), "Raise terminationGracePeriodSeconds in the template.")
	}
	return layout(template.Spec.PodTemplate)
}

const (
	defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"
	// theDefault stands for a claim that names no class. No class can have this name.
	theDefault = "(default)"
)

// storageClasses checks those of a template that are not in checked, and adds them.
func (k *Cluster) storageClasses(ctx context.Context, template *claimapi.SandboxTemplate, checked map[string]bool) {
	var classes []*string
	for _, claim := range template.Spec.VolumeClaimTemplates {
		classes = append(classes, claim.Spec.StorageClassName)
	}
	for _, volume := range template.Spec.PodTemplate.Spec.Volumes {
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			classes = append(classes, volume.Ephemeral.VolumeClaimTemplate.Spec.StorageClassName)
		}
	}
	for _, class := range classes {
		// The empty name asks for a volume that was made by hand.
		if name := *cmp.Or(class, new(theDefault)); name != "" && !checked[name] {
			checked[name] = true
			k.report.on("storage-class", name, k.storageClass(ctx, name, template.Name))
		}
	}
}

func (k *Cluster) storageClass(ctx context.Context, name, template string) Finding {
	classes, err := k.storage.StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return unread(err)
	}
	var found *storagev1.StorageClass
	for _, class := range classes.Items {
		// Of several defaults, Kubernetes takes the newest.
		isDefault := class.Annotations[defaultClassAnnotation] == "true" && (found == nil || found.CreationTimestamp.Before(&class.CreationTimestamp))
		if class.Name == name || name == theDefault && isDefault {
			found = &class
		}
	}
	switch {
	case found == nil && name == theDefault:
		return fail("the template "+template+" names no storage class, and the cluster has no default",
			"Set storageClassName in the template, or make a class the default:\nkubectl annotate storageclass NAME "+defaultClassAnnotation+"=true")
	case found == nil:
		return fail("the template "+template+" names a storage class that does not exist",
			"Create it, or name one of these in the template:\nkubectl get storageclasses")
	case found.ReclaimPolicy != nil && *found.ReclaimPolicy == corev1.PersistentVolumeReclaimRetain:
		return warn(found.Name+" retains its volumes, so every closed session leaves a disk behind",
			"Name a class with reclaimPolicy: Delete in the template "+template+".")
	}
	return pass("%s, by %s", found.Name, found.Provisioner)
}
