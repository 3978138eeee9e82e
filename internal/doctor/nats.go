package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/pkg/events"
)

const natsHealth = "Bring back the NATS servers that are down. This shows them, with the system account's credentials:\nnats server report jetstream"

type natsExam struct {
	Exam
	report Report
	conn   *nats.Conn
	js     jetstream.JetStream
	layout store.Layout
}

// NATS checks JetStream, the streams and buckets, the tenants' object stores and audit records, and ingest.
func (e Exam) NATS(ctx context.Context, conn *nats.Conn, tenants []string, report Report) {
	report.on("connection", "", pass("NATS %s at %s", conn.ConnectedServerVersion(), conn.ConnectedAddr()))
	js, _ := jetstream.New(conn, jetstream.WithDefaultTimeout(e.Timeout)) // It fails only for a bad option.
	n := natsExam{Exam: e, conn: conn, js: js, layout: store.Describe(conn.MaxPayload()), report: func(f Finding) {
		// Once the context has ended, a failure says nothing about NATS.
		if ctx.Err() == nil {
			report(f)
		}
	}}
	if !n.report.on("jetstream", "", n.account(ctx)) {
		return
	}
	n.fsync(ctx)
	requests := n.requests(ctx)
	for _, want := range slices.Backward(n.layout.Streams) {
		stream := n.stream(ctx, want, "ingest")
		switch {
		case stream == nil:
		case want.Name == events.InStream, want.Name == store.ControlStream:
			n.report.on("consumer", want.Name, n.consumer(ctx, stream, requests.Status == OK))
		case want.Name == events.DeadStream:
			n.report.on("dead-letters", "", deadLetters(stream.CachedInfo().State.Msgs))
		}
	}
	for _, tenant := range tenants {
		n.stream(ctx, jetstream.StreamConfig{Name: blob.Stream(tenant)}, "worker")
		n.stream(ctx, jetstream.StreamConfig{Name: store.AuditStream(tenant)}, "worker")
	}
	n.report.on("requests", "", requests)
}

func (n natsExam) account(ctx context.Context) Finding {
	info, err := n.js.AccountInfo(ctx)
	switch {
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return fail("JetStream is off, on the server or for this account",
			"Give the server a block such as jetstream { store_dir: /data, sync_interval: always }, and the account jetstream: enabled.")
	case err != nil:
		return fail("JetStream does not answer: "+err.Error(), natsHealth)
	}
	for _, tier := range info.Tiers {
		if nearlyFull(tier.Store, tier.Limits.MaxStore) {
			info.Tier = tier
		}
	}
	if nearlyFull(info.Store, info.Limits.MaxStore) {
		return warn(fmt.Sprintf("the account has used %d of its %d bytes, and at the limit events are refused", info.Store, info.Limits.MaxStore),
			"Raise the account's max_file, or lower ingest's --retention.")
	}
	return pass("on, with %s stored", budget.FormatSize(int64(info.Store)))
}

func nearlyFull(used uint64, limit int64) bool {
	return limit > 0 && float64(used) >= 0.9*float64(limit)
}

// stream returns nil unless the stream can be read. maker is the service that sets it up.
func (n natsExam) stream(ctx context.Context, want jetstream.StreamConfig, maker string) jetstream.Stream {
	stream, err := n.js.Stream(ctx, want.Name)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		n.report.on("stream", want.Name, fail("it does not exist in this account", n.restart(maker)))
	case err != nil:
		n.report.on("stream", want.Name, fail("cannot read it: "+err.Error(), natsHealth))
	default:
		n.report.on("stream", want.Name, n.judge(stream.CachedInfo(), want, maker))
	}
	return stream
}

func (n natsExam) judge(info *jetstream.StreamInfo, want jetstream.StreamConfig, maker string) Finding {
	has, copies := info.Config, count(info.Config.Replicas, "copy", "copies")
	used, room := budget.FormatSize(int64(info.State.Bytes)), budget.FormatSize(has.MaxBytes)
	audit := strings.HasPrefix(has.Name, store.AuditStream(""))
	switch drift, behind := driftOf(has, want), laggards(info.Cluster); {
	case has.Sealed || has.Storage != jetstream.FileStorage || has.Retention != jetstream.LimitsPolicy:
		return fail("it must be an unsealed stream of files, with limits retention, and NATS cannot change that",
			"Let the work in it finish, and delete it with all it holds:\nnats stream rm "+has.Name+"\n"+n.restart(maker))
	case len(drift) > 0:
		return fail(strings.Join(drift, "; "), n.restart(maker))
	case info.Cluster != nil && info.Cluster.Leader == "":
		return fail("it has no leader", natsHealth)
	case store.Gated(has):
		return warn("it refuses the events of a tenant that has too many waiting, and of those that are not in the profile file",
			"That ends as they are answered. This shows whose they are:\nnats stream subjects "+has.Name)
	case has.MaxBytes <= 0:
		return warn("it has no cap, so it can fill the server and stop every session", "If it holds more than its share, raise ingest's --storage. "+n.restart(maker))
	case audit && float64(info.State.Bytes) >= budget.Nearly*float64(has.MaxBytes):
		// It would have been given more room at half full, if it could get any.
		return warn(fmt.Sprintf("it has used %s of its %s, and at nine tenths its tenant's new work is rejected", used, room),
			"Raise ingest's --storage, or lower its --audit-retention.")
	case !audit && info.State.Bytes >= uint64(has.MaxBytes/3*2):
		effect := "tenants that hold much of it are refused"
		if has.Name == events.DeadStream {
			effect = "it drops its oldest messages early"
		}
		return warn(fmt.Sprintf("it has used %s of its %s, and near that %s", used, room, effect), "Raise ingest's --storage, or lower its --retention.")
	case len(behind) > 0:
		return warn("its copy is offline on "+strings.Join(behind, " and "), natsHealth)
	case has.Replicas < 3 && n.conn.ConnectedClusterName() != "":
		return warn("it has "+copies+" in a cluster, so it stops when one server does", "Give ingest --replicas 3 (LULLWAKE_REPLICAS). Object stores follow.")
	}
	return pass("%s, %s, %s of %s", count(info.State.Msgs, "message", "messages"), copies, used, room)
}

func count[N int | uint64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// driftOf lists the changes that break a promise. Only a wanted stream with subjects is compared.
func driftOf(has, want jetstream.StreamConfig) (drift []string) {
	if want.Subjects == nil {
		return nil
	}
	if !slices.Equal(has.Subjects, want.Subjects) && !store.Gated(has) {
		drift = append(drift, fmt.Sprintf("it takes %s, not %s", has.Subjects, want.Subjects))
	}
	if has.MaxAge > 0 && want.MaxAge == 0 {
		drift = append(drift, fmt.Sprintf("its age limit of %s deletes what is still needed", has.MaxAge))
	}
	if has.MaxMsgs > 0 {
		drift = append(drift, fmt.Sprintf("it is limited to %d messages", has.MaxMsgs))
	}
	if has.Discard != want.Discard || has.DiscardNewPerSubject != want.DiscardNewPerSubject {
		drift = append(drift, "its discard policy has been changed")
	}
	if has.RePublish == nil && want.RePublish != nil {
		drift = append(drift, "it no longer announces what it stores")
	}
	return drift
}

func laggards(cluster *jetstream.ClusterInfo) (names []string) {
	// A server that was killed is not marked offline for minutes, but it falls silent at once.
	const silent = 5 * time.Second
	if cluster == nil {
		return nil
	}
	for _, peer := range cluster.Replicas {
		if peer.Offline || !peer.Current && (peer.Active == 0 || peer.Active > silent) {
			names = append(names, peer.Name)
		}
	}
	return names
}

// consumer is told whether an ingest answers requests, since one with nothing to hurry for keeps no pull open.
func (n natsExam) consumer(ctx context.Context, stream jetstream.Stream, answers bool) Finding {
	consumer, err := stream.Consumer(ctx, n.layout.Consumer)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return fail("ingest's consumer does not exist", n.restart("ingest"))
	} else if err != nil {
		return fail("cannot read ingest's consumer: "+err.Error(), natsHealth)
	}
	first := *consumer.CachedInfo()
	if first.Paused {
		return fail("ingest's consumer is paused", fmt.Sprintf("nats consumer resume %s %s", first.Stream, first.Name))
	}
	// Deliveries show nothing: a message that ingest cannot pass on is delivered again and again.
	owed, now := first.NumPending+uint64(first.NumAckPending), &first
	working := n.settles(ctx, func() bool {
		if info, err := consumer.Info(ctx); err == nil {
			now = info
		}
		idle := now.NumPending == 0 && now.NumAckPending == 0 && (answers || now.NumWaiting > 0)
		return idle || now.AckFloor.Stream > first.AckFloor.Stream
	})
	switch {
	case working:
		return pass("ingest is taking its events")
	case !answers && now.NumWaiting == 0:
		return fail("no ingest is reading it, and it has "+count(owed, "event", "events")+" waiting", n.revive("ingest"))
	}
	return fail("ingest holds "+count(owed, "event", "events")+" that Temporal has not accepted", "Fix Temporal first. "+n.revive("ingest"))
}

func deadLetters(n uint64) Finding {
	if n == 0 {
		return pass("none")
	}
	return warn(count(n, "message was not a usable event", "messages were not usable events"), "See why, and correct the producer:\nlullwake dead ls")
}

func (n natsExam) requests(ctx context.Context) Finding {
	ctx, cancel := context.WithTimeout(ctx, n.Timeout)
	defer cancel()
	if err := api.Ping(ctx, n.conn, events.Address{Tenant: "doctor", Session: "doctor"}); err != nil {
		return fail("ingest does not answer a request for status: "+err.Error(), n.revive("ingest"))
	}
	return pass("ingest answers")
}
