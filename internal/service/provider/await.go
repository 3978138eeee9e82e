package provider

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/lullwake/lullwake/internal/service"
)

const probeTimeout = 10 * time.Second

// Await waits until the cluster, if there is one, answers.
func (s *Settings) Await(ctx context.Context) error {
	if s.Kind == Local {
		return nil
	}
	cluster, err := s.REST(ctx)
	if err != nil {
		return err
	}
	core, err := coreclient.NewForConfig(cluster)
	if err != nil {
		return err
	}
	return service.WaitFor(ctx, "Kubernetes", cluster.Host, func() error {
		err := core.RESTClient().Get().AbsPath("/version").Timeout(probeTimeout).Do(ctx).Error()
		if apierrors.IsForbidden(err) {
			return nil
		}
		return err
	})
}
