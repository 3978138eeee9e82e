package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/internal/catalog"
)

// deployed is a service's pod, and the variables that can be read without a Secret.
type deployed struct {
	pod corev1.PodSpec
	env map[string]string
}

// Services checks the services' Deployments, and learns their settings for the checks that follow.
func (k *Cluster) Services(ctx context.Context) {
	k.deployed = map[string]deployed{}
	if k.Namespace == "" {
		return
	}
	list, err := k.apps.Deployments(k.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		k.report.on("deployment", "", unread(err))
		return
	}
	if !slices.ContainsFunc(list.Items, func(d appsv1.Deployment) bool { return strings.HasPrefix(d.Name, "lullwake-") }) {
		k.report.on("deployment", "", fail("the namespace "+k.Namespace+" has none of Lullwake's",
			"If the services run elsewhere, give --namespace, or --namespace='' for outside the cluster. docs/deploy.md says how to install them."))
		return
	}
	for _, name := range []string{"ingest", "worker", "watcher", "gateway", "broker"} {
		i := slices.IndexFunc(list.Items, func(d appsv1.Deployment) bool { return d.Name == "lullwake-"+name })
		switch {
		case i >= 0:
			k.report.on("deployment", "lullwake-"+name, k.service(ctx, name, &list.Items[i]))
		case name != "gateway" && name != "broker":
			k.report.on("deployment", "lullwake-"+name, fail("it does not exist in the namespace "+k.Namespace, "Apply this installation's kustomization again."))
		}
	}
}

func (k *Cluster) service(ctx context.Context, name string, d *appsv1.Deployment) Finding {
	env, err := k.environment(ctx, d.Spec.Template.Spec.Containers[0])
	if err != nil {
		return missing(err, "its settings are missing: "+err.Error(), "Apply the overlay again.")
	}
	k.deployed[name] = deployed{pod: d.Spec.Template.Spec, env: env}
	switch wanted, status := *d.Spec.Replicas, d.Status; {
	case status.AvailableReplicas == 0:
		return fail(k.whyUnavailable(ctx, d))
	case status.AvailableReplicas < wanted || status.UnavailableReplicas > 0:
		return warn(k.whyUnavailable(ctx, d))
	default:
		return pass("%d of %d available", status.AvailableReplicas, wanted)
	}
}

func (k *Cluster) environment(ctx context.Context, container corev1.Container) (map[string]string, error) {
	env := map[string]string{}
	for _, from := range container.EnvFrom {
		if from.ConfigMapRef == nil {
			continue
		}
		settings, err := k.core.ConfigMaps(k.Namespace).Get(ctx, from.ConfigMapRef.Name, metav1.GetOptions{})
		if optional := from.ConfigMapRef.Optional; apierrors.IsNotFound(err) && optional != nil && *optional {
			continue
		} else if err != nil {
			return nil, err
		}
		for name, value := range settings.Data {
			env[from.Prefix+name] = value
		}
	}
	for _, variable := range container.Env {
		env[variable.Name] = variable.Value
	}
	return env, nil
}

// WorkerSetting returns a variable of the deployed worker, or "".
func (k *Cluster) WorkerSetting(variable string) string { return k.deployed["worker"].env[variable] }

func (k *Cluster) whyUnavailable(ctx context.Context, d *appsv1.Deployment) (message, fix string) {
	kubectl := "kubectl -n " + d.Namespace
	if *d.Spec.Replicas == 0 {
		return "it is scaled to zero", fmt.Sprintf("%s scale deployment/%s --replicas=1", kubectl, d.Name)
	}
	message = fmt.Sprintf("%d of %d available", d.Status.AvailableReplicas, *d.Spec.Replicas)
	describe := fmt.Sprintf("Its events say more:\n%s describe deployment/%s", kubectl, d.Name)
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure {
			return message + ": " + condition.Message, describe
		}
	}
	pods, err := k.core.Pods(d.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(d.Spec.Selector)})
	if err != nil {
		return message, describe
	}
	for _, pod := range pods.Items {
		if trouble, ran := troubleOf(pod); trouble != "" && ran {
			return message + ": " + trouble, fmt.Sprintf("Its log names the setting or the server at fault:\n%s logs %s", kubectl, pod.Name)
		} else if trouble != "" {
			return message + ": " + trouble, fmt.Sprintf("Give it the image, Secret or node that its events name:\n%s describe pod/%s", kubectl, pod.Name)
		}
	}
	return message, describe
}

// troubleOf says why a pod is not ready, and whether it has run, and so has a log.
func troubleOf(pod corev1.Pod) (trouble string, ran bool) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition.Message, false
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		switch waiting := container.State.Waiting; {
		case container.Ready:
		case waiting != nil:
			return strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": "), container.RestartCount > 0
		default:
			return "a pod has started, but is not ready", true
		}
	}
	return "", false
}

// Profiles reads the deployed worker's profile file. It returns nil if there is no such worker
// or, having reported why, no such file.
func (k *Cluster) Profiles(ctx context.Context) *catalog.Catalog {
	worker, ok := k.deployed["worker"]
	if !ok {
		return nil
	}
	file := worker.env["LULLWAKE_CONFIG"]
	if file == "" {
		defaults, err := catalog.Parse(nil, catalog.DefaultProfile())
		return k.report.onCatalog("", defaults, err)
	}
	name, found := configMapAt(worker.pod, file)
	if !found {
		k.report.on("profiles", "", fail("not checked: "+file+" is not in a ConfigMap that the worker mounts whole", "Give doctor a copy of it with --config."))
		return nil
	}
	profiles, err := k.core.ConfigMaps(k.Namespace).Get(ctx, name, metav1.GetOptions{})
	switch key := path.Base(file); {
	case err != nil:
		k.report.on("profiles", name, missing(err, "the ConfigMap does not exist", "Apply the overlay again."))
	case strings.TrimSpace(profiles.Data[key]) == "":
		k.report.on("profiles", name, fail("the ConfigMap has nothing under "+key, "Apply the overlay again."))
	default:
		parsed, err := catalog.Parse([]byte(profiles.Data[key]), catalog.DefaultProfile())
		return k.report.onCatalog(name, parsed, err)
	}
	return nil
}

func configMapAt(pod corev1.PodSpec, file string) (name string, found bool) {
	for _, mount := range pod.Containers[0].VolumeMounts {
		for _, volume := range pod.Volumes {
			if volume.Name == mount.Name && volume.ConfigMap != nil && volume.ConfigMap.Items == nil && path.Clean(mount.MountPath) == path.Dir(file) {
				return volume.ConfigMap.Name, true
			}
		}
	}
	return "", false
}

// Profiles reads a profile file, or without one the defaults. It returns nil if that is not valid.
func Profiles(file string, report Report) *catalog.Catalog {
	loaded, err := catalog.Load(file, catalog.DefaultProfile())
	return report.onCatalog(cmp.Or(file, "defaults"), loaded, err)
}

func (r Report) onCatalog(subject string, catalog *catalog.Catalog, err error) *catalog.Catalog {
	if err != nil {
		r.on("profiles", subject, fail(err.Error(), "Correct the profile file. Running services keep the last good one, but none can start with this."))
		return nil
	}
	r.on("profiles", subject, pass("%s", count(len(catalog.Tenants()), "tenant", "tenants")))
	return catalog
}
