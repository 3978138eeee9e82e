package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/lullwake/lullwake/test/harness/cluster"
)

// What the overlays give NATS and the services is read from the manifests themselves.

const natsPassword = "chaos"

var natsEnv = []string{"NATS_PASSWORD=" + natsPassword, "GOGC=800", "GOMEMLIMIT=512MiB"}

func readManifest(root, name string) (string, error) {
	text, err := os.ReadFile(filepath.Join(root, "deploy", "kustomize", name))
	return string(text), err
}

// natsConfig leaves only the store and the ports to the node.
func natsConfig(root, store string) (string, error) {
	text, err := readManifest(root, "components/nats/nats.conf")
	return strings.NewReplacer("http_port: 8222", "", "store_dir: /data", fmt.Sprintf("store_dir: %q", store)).Replace(text), err
}

// addRoles gives the namespace a tenant's roles. It also takes the place of the services' own.
func (n *namespace) addRoles(ctx context.Context, root string) error {
	text, err := readManifest(root, "tenant/roles.yaml")
	if err != nil {
		return err
	}
	for document := range strings.SplitSeq(text, "\n---\n") {
		var role rbacv1.Role
		var binding rbacv1.RoleBinding
		if err = yaml.Unmarshal([]byte(document), &role); err == nil && role.Kind == "Role" {
			_, err = n.rbac.Roles(n.name).Create(ctx, &role, metav1.CreateOptions{})
		} else if err = yaml.Unmarshal([]byte(document), &binding); err == nil {
			for i := range binding.Subjects {
				binding.Subjects[i].Namespace = n.name
			}
			_, err = n.rbac.RoleBindings(n.name).Create(ctx, &binding, metav1.CreateOptions{})
		}
		if err != nil {
			return fmt.Errorf("apply the shipped roles: %w", err)
		}
	}
	return nil
}

// addAccount makes a service's ServiceAccount, and returns a kubeconfig in dir that has only its token.
func (n *namespace) addAccount(ctx context.Context, dir, service string) (string, error) {
	const day = 24 * 60 * 60
	name, accounts := "lullwake-"+service, n.core.ServiceAccounts(n.name)
	if _, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err != nil {
		return "", err
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(day))}}
	issued, err := accounts.CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, service+".kubeconfig")
	return path, clientcmd.WriteToFile(clientapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientapi.Context{name: {Cluster: name, AuthInfo: name}},
		Clusters:       map[string]*clientapi.Cluster{name: {Server: cluster.APIServerForPods, CertificateAuthorityData: n.authority}},
		AuthInfos:      map[string]*clientapi.AuthInfo{name: {Token: issued.Status.Token}},
	}, path)
}
