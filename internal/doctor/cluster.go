package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	authclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	networkingclient "k8s.io/client-go/kubernetes/typed/networking/v1"
	storageclient "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/client-go/rest"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	sandboxclient "sigs.k8s.io/agent-sandbox/clients/k8s/clientset/versioned/typed/api/v1beta1"
	claimclient "sigs.k8s.io/agent-sandbox/clients/k8s/extensions/clientset/versioned/typed/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/internal/catalog"
)

const (
	installAgentSandbox = "Install agent-sandbox with its extensions:\n" +
		"kubectl apply -f https://github.com/kubernetes-sigs/agent-sandbox/releases/download/" + agentSandboxVersion + "/sandbox-with-extensions.yaml"
	agentSandboxVersion = "v1.0.13"

	applyTenant = "Apply the tenant's kustomization, which is part of the overlay for the tenant default."
)

// Cluster is the Kubernetes side of an exam.
type Cluster struct {
	Exam

	report Report
	// streams is the cluster without a limit on the time of a request.
	streams    *rest.Config
	apps       appsclient.AppsV1Interface
	auth       authclient.AuthorizationV1Interface
	core       coreclient.CoreV1Interface
	networking networkingclient.NetworkingV1Interface
	storage    storageclient.StorageV1Interface
	sandboxes  sandboxclient.AgentsV1beta1Interface
	claims     claimclient.ExtensionsV1beta1Interface
	// deployed holds the services that [Cluster.Services] has found, by names such as "worker".
	deployed map[string]deployed
}

// Connect returns nil, having reported why, if the API server does not answer.
func (e Exam) Connect(ctx context.Context, cluster *rest.Config, report Report) *Cluster {
	k := &Cluster{Exam: e, report: report, streams: cluster}
	cluster = rest.CopyConfig(cluster)
	cluster.Timeout, cluster.QPS, cluster.Burst = e.Timeout, 100, 200
	client, err := rest.HTTPClientFor(cluster)
	if err == nil {
		var errs [7]error
		k.apps, errs[0] = appsclient.NewForConfigAndClient(cluster, client)
		k.auth, errs[1] = authclient.NewForConfigAndClient(cluster, client)
		k.core, errs[2] = coreclient.NewForConfigAndClient(cluster, client)
		k.storage, errs[3] = storageclient.NewForConfigAndClient(cluster, client)
		k.sandboxes, errs[4] = sandboxclient.NewForConfigAndClient(cluster, client)
		k.claims, errs[5] = claimclient.NewForConfigAndClient(cluster, client)
		k.networking, errs[6] = networkingclient.NewForConfigAndClient(cluster, client)
		err = errors.Join(errs[:]...)
	}
	if err == nil {
		// Unlike /version, this needs credentials.
		err = k.core.RESTClient().Get().AbsPath("/api").Do(ctx).Error()
	}
	if err != nil {
		report.on("connection", "", fail(fmt.Sprintf("cannot use the API server at %s: %v", cluster.Host, err),
			"Check --kubeconfig or $KUBECONFIG, and that this works:\nkubectl get --raw /api"))
		return nil
	}
	report.on("connection", "", pass("the API server at %s", cluster.Host))
	return k
}

// unread is the verdict on a read that failed, which shows neither that a thing is there nor that it is not.
func unread(err error) Finding {
	fix := "Run doctor again once the API server answers."
	if apierrors.IsForbidden(err) {
		fix = "Run doctor with a kubeconfig that may read this, such as that of whoever installs Lullwake."
	}
	return fail("not checked: "+err.Error(), fix)
}

// missing is the verdict on an object that does not exist, or could not be read.
func missing(err error, message, fix string) Finding {
	if apierrors.IsNotFound(err) {
		return fail(message, fix)
	}
	return unread(err)
}

// Sandboxes checks agent-sandbox, and what each tenant needs in its namespace. Without a catalog
// it checks only the first.
func (k *Cluster) Sandboxes(ctx context.Context, catalog *catalog.Catalog) {
	core := k.report.on("crds", sandboxGroup, k.crds(ctx, sandboxapi.GroupVersion, "sandboxes"))
	extensions := k.report.on("crds", claimGroup, k.crds(ctx, claimapi.GroupVersion, "sandboxclaims", "sandboxtemplates", "sandboxwarmpools"))
	if !core || !extensions {
		return
	}
	var namespaces []string
	if catalog != nil {
		namespaces = slices.DeleteFunc(catalog.Namespaces(), func(name string) bool { return !k.report.on("namespace", name, k.namespace(ctx, name)) })
	}
	k.report.on("controller", "", k.controller(ctx, namespaces))
	k.clusterAccess(ctx)
	classes := map[string]bool{}
	var sound []poolUse
	for _, namespace := range namespaces {
		k.access(ctx, namespace)
		for _, use := range poolsIn(catalog, namespace) {
			if template := k.pool(ctx, use); template != nil {
				k.storageClasses(ctx, template, classes)
				sound = append(sound, use)
				if _, ok := k.deployed["worker"]; ok {
					k.report.on("runner-link", use.String(), k.runnerLink(ctx, use, template.Spec.PodTemplate.Spec))
				}
			}
		}
	}
	k.network(ctx, sound)
}

func (k *Cluster) crds(ctx context.Context, group schema.GroupVersion, resources ...string) Finding {
	var list metav1.APIResourceList
	err := k.core.RESTClient().Get().AbsPath("/apis", group.Group, group.Version).Do(ctx).Into(&list)
	if err != nil && !apierrors.IsNotFound(err) {
		return unread(err)
	}
	absent := slices.DeleteFunc(slices.Clone(resources), func(name string) bool {
		return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
	})
	if len(absent) > 0 {
		return fail(fmt.Sprintf("the cluster does not serve %s of %s", group.Version, strings.Join(absent, ", ")), installAgentSandbox)
	}
	return pass("%s of %s", group.Version, strings.Join(resources, ", "))
}

func (k *Cluster) namespace(ctx context.Context, name string) Finding {
	namespace, err := k.core.Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return missing(err, "a tenant's namespace does not exist", applyTenant)
	}
	if namespace.DeletionTimestamp != nil {
		return fail("a tenant's namespace is being deleted", "Wait until it is gone. "+applyTenant)
	}
	return pass("it exists")
}
