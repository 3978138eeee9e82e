package provider

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/lullwake/lullwake/internal/service"
)

const probeTimeout = 10 * time.Second

// Await waits until the cluster, if there is one, answers.
func (s *Settings) Await(ctx context.Context) error {
	if s.Kind == Local {
		return nil
	}
	core, host, err := s.Core(ctx)
	if err != nil {
		return err
	}
	return service.WaitFor(ctx, "Kubernetes", host, func() error {
		err := core.RESTClient().Get().AbsPath("/version").Timeout(probeTimeout).Do(ctx).Error()
		if apierrors.IsForbidden(err) {
			return nil
		}
		return err
	})
}
