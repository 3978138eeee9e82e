package dev

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/internal/service/provider"
)

// keepToCluster refuses any cluster but the folder's, in which every workspace would look lost.
// It knows a cluster by the UID of a sandbox namespace, which the services may read anyway.
func (d *dev) keepToCluster(ctx context.Context, sandboxes provider.Settings) error {
	core, host, err := sandboxes.Core(ctx)
	if err != nil {
		return err
	}
	name, uid, known := strings.Cut(d.settings.values[clusterSetting], "/")
	namespace, err := core.Namespaces().Get(ctx, cmp.Or(name, d.catalog.Namespaces()[0]), metav1.GetOptions{})
	if known && (apierrors.IsNotFound(err) || err == nil && string(namespace.UID) != uid) {
		return fmt.Errorf("the sessions in %s live in another cluster than that at %s, or the namespace %s has been deleted since\n"+
			"Set KUBECONFIG to their cluster, or choose another --dir. To go on here, add --forget %s: sessions whose sandboxes are not here will close.",
			d.folder.dir, host, name, clusterSetting)
	}
	if err != nil {
		return fmt.Errorf("cannot use the Kubernetes cluster: %w", err)
	}
	d.settings.values[clusterSetting] = namespace.Name + "/" + string(namespace.UID)
	return nil
}
