package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	authv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	claimGroup   = "extensions.agents.x-k8s.io"
	sandboxGroup = "agents.x-k8s.io"
)

// A need is verbs, separated by spaces, on a resource.
type need struct{ group, resource, verbs string }

// needs are what each service calls in a tenant's namespace. A test holds them to the shipped Roles.
var needs = map[string][]need{
	"worker": {
		{claimGroup, "sandboxclaims", "get list create patch delete"},
		{claimGroup, "sandboxwarmpools", "get create"},
		{claimGroup, "sandboxtemplates", "get"},
		{sandboxGroup, "sandboxes", "get patch delete"},
		{"", "pods", "get list"},
		{"", "pods/exec", "get create"},
		{"", "events", "list"},
		{"", "persistentvolumeclaims", "get"},
		{"", "namespaces", "get"},
	},
	"watcher": {
		{claimGroup, "sandboxclaims", "get list watch"},
		{sandboxGroup, "sandboxes", "get list watch"},
		{"", "pods", "list watch"},
		{"", "persistentvolumeclaims", "get list watch"},
		{"", "namespaces", "get"},
	},
	"broker": {{"", "pods", "get list watch"}},
}

// attests reports whether a deployed broker attests pods, without which it calls nothing.
func (k *Cluster) attests() bool { return k.deployed["broker"].env["LULLWAKE_TLS_CERT"] != "" }

func applyRoles(namespace string) string {
	return fmt.Sprintf("Apply the Roles and RoleBindings of deploy/kustomize/tenant/roles.yaml to the namespace %s, for this account.", namespace)
}

func (k *Cluster) access(ctx context.Context, namespace string) {
	for _, service := range []string{"worker", "watcher", "broker"} {
		_, deployed := k.deployed[service]
		if (deployed || k.Namespace == "") && (service != "broker" || k.attests()) {
			k.report.on("rbac", service+" in "+namespace, k.allowed(ctx, service, namespace, needs[service], applyRoles(namespace)))
			if service == "worker" {
				k.report.on("resize", namespace, k.resize(ctx, namespace))
			}
		}
	}
}

func (k *Cluster) clusterAccess(ctx context.Context) {
	const fix = "Apply deploy/kustomize/components/identity/tokenreviews.yaml, for this account."
	if k.attests() {
		k.report.on("rbac", "broker in the cluster", k.allowed(ctx, "broker", "", []need{{"authentication.k8s.io", "tokenreviews", "create"}}, fix))
	}
}

// allowed asks about the service's account, or for a service outside the cluster about doctor's own.
func (k *Cluster) allowed(ctx context.Context, service, namespace string, needs []need, fix string) Finding {
	who, account := "this kubeconfig's user", ""
	if k.Namespace != "" {
		account = cmp.Or(k.deployed[service].pod.ServiceAccountName, "default")
		who = fmt.Sprintf("the ServiceAccount %s/%s", k.Namespace, account)
	}
	var denied []string
	for _, n := range needs {
		resource, subresource, _ := strings.Cut(n.resource, "/")
		for verb := range strings.FieldsSeq(n.verbs) {
			call := &authv1.ResourceAttributes{Namespace: namespace, Group: n.group, Resource: resource, Subresource: subresource, Verb: verb}
			if resource == "namespaces" {
				call.Name = namespace
			}
			ok, err := k.review(ctx, account, call)
			if err != nil {
				return unread(err)
			}
			if !ok {
				denied = append(denied, verb+" "+n.resource)
			}
		}
	}
	if len(denied) > 0 {
		return fail(who+" may not "+strings.Join(denied, ", "), fix)
	}
	return pass("%s may make every call", who)
}

// review is a question, although it is posted: the API server stores nothing.
func (k *Cluster) review(ctx context.Context, account string, call *authv1.ResourceAttributes) (bool, error) {
	if account == "" {
		review := &authv1.SelfSubjectAccessReview{Spec: authv1.SelfSubjectAccessReviewSpec{ResourceAttributes: call}}
		review, err := k.auth.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}
	review, err := k.auth.SubjectAccessReviews().Create(ctx, &authv1.SubjectAccessReview{Spec: authv1.SubjectAccessReviewSpec{
		ResourceAttributes: call,
		User:               fmt.Sprintf("system:serviceaccount:%s:%s", k.Namespace, account),
		Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + k.Namespace},
	}}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
