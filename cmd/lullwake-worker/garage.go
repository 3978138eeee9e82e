package main

import (
	"context"
	"errors"
	"os"

	"github.com/lullwake/lullwake/internal/garage"
	"github.com/lullwake/lullwake/internal/service"
)

// As in deploy/kustomize/components/garage.
const (
	snapshotsSecret = "lullwake-snapshots"
	keyIDVariable   = "AWS_ACCESS_KEY_ID"
	secretVariable  = "AWS_SECRET_ACCESS_KEY"
)

// declareGarageKey does for the Garage of the manifests what declareNATSPassword does for their NATS.
func declareGarageKey(*service.Flags) service.Run {
	return fillingSecret(snapshotsSecret, func(has map[string][]byte) map[string]string {
		if len(has[secretVariable]) > 0 {
			return nil
		}
		return map[string]string{keyIDVariable: garage.KeyID, secretVariable: garage.NewSecret()}
	})
}

// declareGarageSetup gives that Garage its bucket and that key. It then stays, as a pod's container must.
func declareGarageSetup(f *service.Flags) service.Run {
	admin := garage.Admin{Address: "127.0.0.1:3903", Secret: os.Getenv(secretVariable)}
	f.Required(&admin.Address, "garage-admin", "the address of Garage's admin API, whose token is $"+secretVariable)
	f.Check(func() error {
		if admin.Secret == "" {
			return errors.New(secretVariable + " must not be empty")
		}
		return nil
	})
	return func(ctx context.Context, ready func()) error {
		if err := service.WaitFor(ctx, "Garage", admin.Address, func() error { return admin.Prepare(ctx) }); err != nil {
			return err
		}
		ready()
		<-ctx.Done()
		return nil
	}
}
