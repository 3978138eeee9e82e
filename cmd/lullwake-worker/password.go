package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/service/provider"
)

// As in deploy/kustomize/components/nats.
const (
	natsNamespace = "lullwake"
	natsSecret    = "lullwake-nats"
	natsUser      = "lullwake"
	natsAddress   = "nats.lullwake.svc:4222"
)

// declareNATSPassword gives the NATS of the manifests a password of this installation's own, which
// kustomize cannot make. It keeps one that the Secret already has.
func declareNATSPassword(*service.Flags) service.Run {
	return func(ctx context.Context, _ func()) error {
		core, host, err := new(provider.Settings).Core(ctx)
		if err != nil {
			return err
		}
		// The pod's NetworkPolicy and the Role may take a moment to hold.
		return service.WaitFor(ctx, "the Secret "+natsSecret, host, func() error {
			return retry.RetryOnConflict(retry.DefaultRetry, func() error { return fillNATSSecret(ctx, core.Secrets(natsNamespace)) })
		})
	}
}

func fillNATSSecret(ctx context.Context, secrets coreclient.SecretInterface) error {
	secret, err := secrets.Get(ctx, natsSecret, metav1.GetOptions{})
	if err != nil {
		return err
	}
	password := string(secret.Data["password"])
	if password == "" {
		password = "lwn_" + rand.Text() // NATS would read a leading digit as a number.
	}
	address := (&url.URL{Scheme: "nats", User: url.UserPassword(natsUser, password), Host: natsAddress}).String()
	if string(secret.Data["url"]) == address {
		return nil
	}
	secret.StringData = map[string]string{"password": password, "url": address}
	if _, err := secrets.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("store the password: %w", err)
	}
	return nil
}
