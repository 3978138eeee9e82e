package connections

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

var ownBucket, neighboursBucket = events.ObjectBucket(tenant), events.ObjectBucket(neighbour)

func (s *tenancy) dialAsTenant() *nats.Conn {
	return s.dial(tenant, nats.CustomInboxPrefix("_INBOX_"+tenant), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

// foreignSubjects are where the tenant must not publish. JetStream's are for every stream but its own.
func (s *tenancy) foreignSubjects() []string {
	subjects := []string{
		"lullwake.in.acme_2.s", "lullwake.ctl.acme_2.s", "lullwake.in.*.s", "lullwake.in.>",
		"lullwake.api.acme_2.list", "lullwake.api.acme_2.status.s", "lullwake.api.acme_2.replay.s", "lullwake.api.*.list",
		"lullwake.api.acme_2.snapshots.list", "lullwake.api.acme_2.snapshots.delete", "$KV.LULLWAKE_SESSIONS.acme.snapshots.usage",
		"lullwake.tunnel.acme_2.s.id.open", "lullwake.tunnel.acme_2.s.id.up", "lullwake.tunnel.acme_2.s.id.down",
		"lullwake.out.acme_2.s.result", "lullwake.out.acme.s.result", "lullwake.dead.acme.s", "lullwake.sys.nudge.acme.s.1",
		"_INBOX_acme_2.x", "_INBOX.x", "$O." + neighboursBucket + ".C.x", "$O." + neighboursBucket + ".M.x",
		"$KV.LULLWAKE_SESSIONS.acme.s", "$KV.LULLWAKE_LEDGER.acme_2.s.x", "$KV.LULLWAKE_QUOTA.x", "$KV.LULLWAKE_IDENTITY.x",
		"$JS.API.STREAM.CREATE.MINE", "$JS.API.STREAM.UPDATE.OBJ_" + ownBucket, "$JS.API.CONSUMER.CREATE.OBJ_" + ownBucket,
		"$JS.API.DIRECT.GET.OBJ_" + ownBucket, "$JS.API.STREAM.NAMES", "$JS.API.STREAM.LIST", "$JS.API.STREAM.INFO.*",
	}
	names := s.js.StreamNames(s.ctx)
	var streams int
	for stream := range names.Name() {
		if streams++; stream == "OBJ_"+ownBucket {
			continue
		}
		for _, operation := range []string{
			"API.STREAM.INFO.%s", "API.STREAM.MSG.GET.%s", "API.STREAM.MSG.DELETE.%s", "API.STREAM.PURGE.%s", "API.STREAM.DELETE.%s",
			"API.STREAM.UPDATE.%s", "API.STREAM.SNAPSHOT.%s", "API.DIRECT.GET.%s", "API.DIRECT.GET.%s.x",
			"API.CONSUMER.CREATE.%s", "API.CONSUMER.CREATE.%s.c.lullwake.out.acme.>", "API.CONSUMER.MSG.NEXT.%s.c", "ACK.%s.c.1.1.1.1.1",
		} {
			subjects = append(subjects, "$JS."+fmt.Sprintf(operation, stream))
		}
	}
	require.NoError(s, names.Err())
	require.GreaterOrEqual(s, streams, 10)
	return subjects
}

var foreignFilters = []string{
	">", "*.>", "lullwake.>", "lullwake.out.>", "lullwake.out.*.s.result", "lullwake.out.acme_2.>", "lullwake.in.acme_2.*",
	"lullwake.api.>", "lullwake.api.acme.>", "lullwake.dead.>", "lullwake.sys.>", "lullwake.tunnel.*.*.*.down", "lullwake.tunnel.acme_2.>",
	"lullwake.tunnel.*.*.*.open", "_INBOX.>", "_INBOX_acme_2.>", "$KV.>", "$O.>", "$JS.>", "$SYS.>",
}

func TestTheShippedPermissionsAllowNothingOfAnotherTenants(t *testing.T) {
	s := newTenancy(t, oneAccount)
	conn := s.dialAsTenant()
	refused := func(action, subject string, err error) {
		require.NoError(t, err)
		require.NoError(t, conn.FlushWithContext(s.ctx))
		assert.ErrorContains(t, conn.LastError(), fmt.Sprintf("Permissions Violation for %s to %q", action, subject))
	}
	for _, subject := range s.foreignSubjects() {
		refused("Publish", subject, conn.Publish(subject, nil))
	}
	for _, filter := range foreignFilters {
		_, err := conn.SubscribeSync(filter)
		refused("Subscription", filter, err)
		_, err = conn.QueueSubscribeSync(filter, "relay")
		refused("Subscription", filter, err)
	}
}

func TestATenantCannotReachAnothersFilesThroughItsOwnBucket(t *testing.T) {
	s := newTenancy(t, oneAccount)
	theirs, err := s.js.ObjectStore(s.ctx, neighboursBucket)
	require.NoError(t, err)
	secret, err := theirs.PutString(s.ctx, "secret", "theirs")
	require.NoError(t, err)

	conn := s.dialAsTenant()
	link := *secret
	link.Name, link.Opts = "link", &jetstream.ObjectMetaOptions{Link: &jetstream.ObjectLink{Bucket: neighboursBucket, Name: "secret"}}
	entry, err := json.Marshal(link)
	require.NoError(t, err)
	_, err = conn.RequestWithContext(s.ctx, "$O."+ownBucket+".M."+base64.URLEncoding.EncodeToString([]byte("link")), entry)
	require.NoError(t, err)
	digest, err := jetstream.DecodeObjectDigest(secret.Digest)
	require.NoError(t, err)
	session := s.client(tenant).Session(harness.UniqueName())
	for _, name := range []string{"link", "secret"} {
		object := &events.Object{Name: name, Size: int64(secret.Size), SHA256: fmt.Sprintf("%x", digest)}
		result, err := session.Do(s.ctx, &events.FileWrite{Path: "copy", Content: events.Content{Object: object}})
		require.NoError(t, err)
		assert.Equal(t, "object_not_found", result.Reason, name)
	}

	_, err = conn.RequestWithContext(s.ctx, "$JS.API.STREAM.PURGE.OBJ_"+ownBucket, []byte(`{"filter":">"}`))
	require.NoError(t, err)
	kept, err := theirs.GetString(s.ctx, "secret")
	require.NoError(t, err)
	assert.Equal(t, "theirs", kept)
}

// misdirectReplies stores a command in the tenant's bucket, and makes each request that might
// return it with the neighbour's input as the reply subject. NATS has no permission for those.
// It returns the neighbour's session.
func (s *tenancy) misdirectReplies() events.Address {
	victim := events.Address{Tenant: neighbour, Session: harness.UniqueName()}
	command, err := events.New("test", "planted", &events.Exec{Command: events.Command{Line: "touch planted"}})
	require.NoError(s, err)
	body, err := events.Encode(command)
	require.NoError(s, err)
	conn, chunk := s.dialAsTenant(), "$O."+ownBucket+".C.planted"
	_, err = conn.RequestWithContext(s.ctx, chunk, body)
	require.NoError(s, err)

	get := []byte(`{"last_by_subj":"` + chunk + `"}`)
	for _, request := range []nats.Msg{
		{Subject: "$JS.API.DIRECT.GET.OBJ_" + ownBucket, Data: get},
		{Subject: "$JS.API.DIRECT.GET.OBJ_" + ownBucket + "." + chunk},
		{Subject: "lullwake.api.acme.list"},
		{Subject: "lullwake.tunnel.acme.s.id.open", Data: body},
		{Subject: chunk, Data: body},
		{Subject: "$JS.API.STREAM.MSG.GET.OBJ_" + ownBucket, Data: get},
	} {
		request.Reply = victim.InSubject()
		require.NoError(s, conn.PublishMsg(&request))
	}
	// These are answered after the ones above.
	for _, request := range []nats.Msg{{Subject: chunk, Data: body}, {Subject: "$JS.API.STREAM.MSG.GET.OBJ_" + ownBucket, Data: get}} {
		_, err = conn.RequestWithContext(s.ctx, request.Subject, request.Data)
		require.NoError(s, err)
	}
	assert.Empty(s, *s.ok(s.client(neighbour).Session(victim.Session).Run(s.ctx, "ls")).Stdout, "the planted command ran")
	return victim
}

// This is the limit that docs/tenants.md describes.
func TestInOneAccountAMisdirectedReplyIsJunkAndNeverACommand(t *testing.T) {
	s := newTenancy(t, oneAccount)
	victim := s.misdirectReplies()
	dead, err := s.js.Stream(s.ctx, events.DeadStream)
	require.NoError(t, err)
	s.await("a dead letter", func() bool {
		letter, err := dead.GetMsg(s.ctx, 1, jetstream.WithGetMsgSubject(victim.DeadSubject()))
		return err == nil && bytes.Contains(letter.Data, []byte(ownBucket))
	})

	conn, key := s.dialAsTenant(), "$KV.LULLWAKE_SESSIONS.acme_2.other"
	records, err := s.js.Stream(s.ctx, "KV_LULLWAKE_SESSIONS")
	require.NoError(t, err)
	require.NoError(t, conn.PublishRequest("$O."+ownBucket+".C.x", key, nil))
	s.await("junk in a record", func() bool {
		_, err := records.GetLastMsgForSubject(s.ctx, key)
		return err == nil
	})

	require.NoError(t, conn.PublishRequest("$O."+ownBucket+".C.x", "$JS.API.STREAM.PURGE."+events.InStream, nil))
	require.NoError(t, conn.FlushWithContext(s.ctx))
	assert.ErrorContains(t, conn.LastError(), "Permissions Violation for Publish with Reply")
}

func TestFromItsOwnAccountATenantReachesNothingElse(t *testing.T) {
	s := newTenancy(t, separateAccounts)
	conn := s.dialAsTenant()
	subjects := s.foreignSubjects()
	overheard, err := conn.SubscribeSync(">")
	require.NoError(t, err)
	require.NoError(t, conn.FlushWithContext(s.ctx))

	victim := s.misdirectReplies()
	in, err := s.js.Stream(s.ctx, events.InStream)
	require.NoError(t, err)
	assert.EqualValues(t, 1, in.CachedInfo().State.LastSeq, "only the neighbour's own command")
	require.NoError(t, conn.FlushWithContext(s.ctx))
	for n, _, _ := overheard.Pending(); n > 0; n-- {
		m, err := overheard.NextMsgWithContext(s.ctx)
		require.NoError(t, err)
		// The misdirected replies come back to the tenant's own account.
		if m.Subject != victim.InSubject() {
			assert.NotContains(t, m.Subject+string(m.Data), neighbour)
		}
	}

	arrived, err := s.admin.SubscribeSync(">")
	require.NoError(t, err)
	require.NoError(t, s.admin.FlushWithContext(s.ctx))
	const last = "lullwake.api.acme.list"
	for _, subject := range append(subjects, last) {
		require.NoError(t, conn.Publish(subject, []byte("from acme")))
	}
	for subject := ""; subject != last; {
		m, err := arrived.NextMsgWithContext(s.ctx)
		require.NoError(t, err)
		if strings.Contains(string(m.Data), "from acme") {
			subject = m.Subject
			assert.Equal(t, last, subject)
		}
	}
}
