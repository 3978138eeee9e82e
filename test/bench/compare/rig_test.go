//go:build linux && cluster

package compare

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/internal/garage"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/s3"
)

// installation is a Lullwake whose worker has one way to the runners. The parts share it.
type installation struct {
	*harness.Stack
	way   string
	store objectStore
}

// objectStore is the S3 server that has the snapshots. env has its key.
type objectStore struct {
	address, region, bucket string
	env                     []string
}

func install(b *testing.B, way string) *installation {
	options := []harness.Option{harness.Durable(), harness.WithGateway(), harness.WithFlags(harness.Worker, "--runner-link="+way)}
	if *services == inPods {
		stack := harness.Deploy(b, options...)
		key, err := harness.DefaultNamespace(b).Core.Secrets(harness.ServiceNamespace).Get(b.Context(), "lullwake-snapshots", metav1.GetOptions{})
		require.NoError(b, err)
		server := s3.Server{KeyID: garage.KeyID, Secret: string(key.Data["AWS_SECRET_ACCESS_KEY"])}
		return &installation{stack, way, objectStore{stack.Pods.Address(b, "garage", 3900), "garage", garage.Bucket, server.Env()}}
	}
	server := harness.StartS3(b)
	stack := harness.Start(b, append(options, harness.WithSnapshots(server.URL("lullwake"), server.Env()...))...)
	return &installation{stack, way, objectStore{server.Address, s3.Region, server.Bucket, server.Env()}}
}

// stock is the sandboxes that Lullwake has ready. The baseline's pool has as many as both together.
type stock struct{ pool, spares int }

// rig is a tenant on a pool of the shipped template, and the baseline.
type rig struct {
	*testing.B
	*installation
	door
	stock  stock
	tenant string
	pool   string
	client *client.Client
	bare   *bare
	// first is a session that has run a command.
	first *client.Session
}

// newRig takes any further keys of the profile, and changes to Lullwake's template.
func newRig(b *testing.B, in *installation, ready stock, profile string, edits ...func(*harness.Template)) *rig {
	r, namespace := &rig{B: b, installation: in, stock: ready, tenant: harness.UniqueName()}, harness.DefaultNamespace(b)
	clearAway(b, namespace)
	b.Cleanup(func() { clearAway(b, namespace) })
	letPodsStart(b, namespace, true)
	r.pool = newPool(namespace, ready.pool, edits...)
	r.bare = newBare(b, in.REST, namespace, ready.pool+ready.spares)
	in.SetConfig(fmt.Sprintf("tenants: {%s: {namespace: %q}}\nprofiles: {default: {pool: %q, spares: %d, %s}}",
		r.tenant, namespace.Name, r.pool, ready.spares, profile))
	r.client = connect(b, in.Stack, r.tenant)
	r.first = r.client.Session("first")
	b.Cleanup(r.closeAll)
	await(b, "the worker to know the tenant", func() bool {
		result, err := do(b, r.first, command(line))
		require.True(b, err == nil || result.Outcome == events.OutcomeRejected, "%v", err)
		return err == nil
	})
	r.door = doors[*through](r)
	require.NoError(b, r.echo(r.first))
	r.awaitStock()
	if in.way == direct {
		streams, err := store.Open(b.Context(), in.Conn)
		require.NoError(b, err)
		await(b, "the worker to reach the runner directly", func() bool {
			stored, err := streams.Record(b.Context(), r.first.Address())
			return err == nil && stored.Pin.Address != ""
		})
	}
	return r
}

func connect(b *testing.B, stack *harness.Stack, tenant string) *client.Client {
	c, err := client.Connect(stack.NATSURL, tenant)
	require.NoError(b, err)
	b.Cleanup(c.Close)
	return c
}

// awaitStock waits until both sides have refilled.
func (r *rig) awaitStock() {
	// Spares come out of the pool.
	r.AwaitSpares(r.B, r.tenant, "default", r.stock.spares)
	r.bare.AwaitMembers(r.pool, r.stock.pool)
	r.bare.AwaitMembers(r.bare.pool, r.stock.pool+r.stock.spares)
}

// fromStock lets starts take from a full stock, and no pod start meanwhile. Lullwake refills a moment
// after a start and a pool at once, so on one node only the baseline would wait behind its own refills.
func (r *rig) fromStock(starts func()) {
	r.awaitStock()
	letPodsStart(r.B, r.bare.Namespace, false)
	defer letPodsStart(r.B, r.bare.Namespace, true)
	starts()
}

// closeAll returns when every session's sandbox is gone. It is also for after the benchmark's context has ended.
func (r *rig) closeAll() {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	var closing errgroup.Group
	for status, err := range r.client.List(ctx, client.Filter{}) {
		require.NoError(r, err)
		if status.State != events.StateClosed {
			closing.Go(func() error {
				_, err := r.client.Session(status.Session).Do(ctx, &events.SessionClose{Force: true})
				return err
			})
		}
	}
	require.NoError(r, closing.Wait())
}

// awake returns n sessions that have each run a command.
func (r *rig) awake(n int) []*client.Session {
	sessions := append(r.newSessions(n-1), r.first)
	require.NoError(r, atOnce(n, func(i int) error { return r.echo(sessions[i]) }))
	return sessions
}

func (r *rig) newSessions(n int) (sessions []*client.Session) {
	for range n {
		sessions = append(sessions, r.client.Session(harness.UniqueName()))
	}
	return sessions
}

func (r *rig) status(session *client.Session) events.Status {
	status, err := session.Status(r.Context())
	require.NoError(r, err)
	return status
}

// record marks a row that was not measured in the usual way, and takes away its target.
func (r *rig) record(row report.Row) {
	r.Helper()
	row.Services = *services
	if *through != "" {
		row.Key, row.Title, row.Target = row.Key+"_through_"+*through, row.Title+", through "+*through, report.Target{}
	}
	if r.way == overExec {
		row.Key, row.Target = row.Key+report.OverExec, report.Target{}
	}
	record(r.B, row)
}

// do sends a request that must succeed. It may be called from any goroutine.
func do(b *testing.B, session *client.Session, request events.Request) (client.Result, error) {
	ctx, cancel := patience(b)
	defer cancel()
	result, err := session.Do(ctx, request)
	if err == nil {
		err = result.Err()
	}
	return result, err
}

func must(b *testing.B, session *client.Session, request events.Request) client.Result {
	b.Helper()
	result, err := do(b, session, request)
	require.NoError(b, err)
	return result
}

func command(line string) *events.Exec { return &events.Exec{Command: events.Command{Line: line}} }

func atOnce(n int, each func(i int) error) error {
	var group errgroup.Group
	for i := range n {
		group.Go(func() error { return each(i) })
	}
	return group.Wait()
}
