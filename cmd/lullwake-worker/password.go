package main

import (
	"context"
	"crypto/rand"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/service/provider"
)

// As in deploy/kustomize/components/nats.
const (
	secretsNamespace = "lullwake"
	natsSecret       = "lullwake-nats"
	natsUser         = "lullwake"
	natsAddress      = "nats.lullwake.svc:4222"
)

// declareNATSPassword gives the NATS of the manifests a password of this installation's own, which
// kustomize cannot make. It keeps one that the Secret already has.
func declareNATSPassword(*service.Flags) service.Run {
	return fillingSecret(natsSecret, func(has map[string][]byte) map[string]string {
		password := string(has["password"])
		if password == "" {
			password = "lwn_" + rand.Text() // NATS would read a leading digit as a number.
		}
		address := (&url.URL{Scheme: "nats", User: url.UserPassword(natsUser, password), Host: natsAddress}).String()
		if string(has["url"]) == address {
			return nil
		}
		return map[string]string{"password": password, "url": address}
	})
}

// fillingSecret writes to a Secret whatever lacks finds missing from it.
func fillingSecret(name string, lacks func(has map[string][]byte) map[string]string) service.Run {
	return func(ctx context.Context, _ func()) error {
		core, host, err := new(provider.Settings).Core(ctx)
		if err != nil {
			return err
		}
		secrets := core.Secrets(secretsNamespace)
		fill := func() error {
			secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if secret.StringData = lacks(secret.Data); secret.StringData != nil {
				_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
			}
			return err
		}
		// The pod's NetworkPolicy and the Role may take a moment to hold.
		return service.WaitFor(ctx, "the Secret "+name, host, func() error { return retry.RetryOnConflict(retry.DefaultRetry, fill) })
	}
}
