package broker

import (
	"context"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/broker/internal/callers"
	"github.com/lullwake/lullwake/services/broker/internal/proxy"
)

// forEver is a cache time that shows what ends an entry besides its age.
const forEver = time.Hour

func (r *rig) callers(cache time.Duration, onCluster bool) func(netip.Addr, string) (proxy.Caller, error) {
	known := callers.New(callers.Config{
		Store: r.store, Connected: r.conn.IsConnected, Catalog: r.catalog, Keys: keys, OnCluster: onCluster, Pods: r.pods, Cache: cache,
	})
	return func(from netip.Addr, key string) (proxy.Caller, error) {
		return known.Identify(r.t.Context(), from, key)
	}
}

// setRecord returns the key of the session that it describes.
func (r *rig) setRecord(session, profile string, open bool, openedAt time.Time) string {
	address := events.Address{Tenant: catalog.DefaultName, Session: session}
	record, err := r.store.Record(r.t.Context(), address)
	require.NoError(r.t, err)
	record.Open, record.OpenedAt, record.Profile = open, openedAt, profile
	require.NoError(r.t, r.store.SaveRecord(r.t.Context(), address, record))
	return keys.Issue(address, openedAt, time.Now(), identity.KeyLife)
}

func errorOf(_ proxy.Caller, err error) error { return err }

func TestAnAddressIsKnownFromAttestationToRevocation(t *testing.T) {
	const cache = 50 * time.Millisecond
	r := newRig(t)
	slow, quick := r.callers(forEver, true), r.callers(cache, true)
	s := r.pending("s", podIP)
	require.ErrorIs(t, errorOf(slow(podIP, "")), proxy.ErrUnknown)

	// Neither that refusal nor a watch that is behind delays the first request.
	require.NoError(t, s.attest())
	caller, err := slow(netip.AddrFrom16(podIP.As16()), "")
	require.NoError(t, err)
	assert.Equal(t, proxy.Caller{Address: s.request.Address, Profile: "attested", Grant: s.request.Identity}, caller)
	assert.ErrorIs(t, errorOf(slow(otherIP, "")), proxy.ErrUnknown)
	assert.ErrorIs(t, errorOf(slow(podIP, "a bad key")), proxy.ErrUnknown)

	require.NoError(t, errorOf(quick(podIP, "")))
	s.revoke()
	time.Sleep(cache)
	assert.ErrorIs(t, errorOf(quick(podIP, "")), proxy.ErrUnknown)
	assert.NoError(t, errorOf(slow(podIP, "")), "nothing was cached")

	// The binding outlives its identity, and does not pass to the next.
	s.newIdentity()
	assert.ErrorIs(t, errorOf(quick(podIP, "")), proxy.ErrUnknown)
}

func TestTheCacheEndsWithTheLease(t *testing.T) {
	r := newRig(t)
	identify := r.callers(forEver, true)
	lapsing, renewed := r.live("lapsing", podIP), r.live("renewed", otherIP)
	until := time.Now().Add(time.Second)
	for _, s := range []*sandbox{lapsing, renewed} {
		s.changeIdentity(func(e *store.Identity) { e.LeaseUntil = until })
		if _, err := identify(s.ip, ""); time.Now().Before(until) {
			require.NoError(t, err)
		}
	}
	renewed.changeIdentity(func(e *store.Identity) { e.LeaseUntil = until.Add(time.Hour) })
	time.Sleep(time.Until(until))
	assert.ErrorIs(t, errorOf(identify(lapsing.ip, "")), proxy.ErrUnknown)
	assert.NoError(t, errorOf(identify(renewed.ip, "")))
}

func TestADeadPodsAddressInheritsNothing(t *testing.T) {
	r, ip := newRig(t), podIP
	r.follow()
	identify := r.callers(forEver, true)
	for name, die := range deaths {
		s := r.live(name, nextIP(&ip))
		s.awaitShown()
		require.NoError(t, errorOf(identify(s.ip, "")))

		// Nobody asks, and no worker runs.
		die(s)
		require.Eventually(t, func() bool { return s.identity().ID == "" }, patience, tick, name)
		assert.ErrorIs(t, errorOf(identify(s.ip, "")), proxy.ErrUnknown, name)
	}
}

func TestAPodThatDiedUnwatchedIsFoundOut(t *testing.T) {
	r := newRig(t)
	s := r.live("s", podIP)
	s.deletePod()
	assert.ErrorIs(t, errorOf(r.callers(forEver, true)(podIP, "")), proxy.ErrUnknown)
	assert.Empty(t, s.identity().ID)
}

func TestTheWatchFollowsTheProfileFile(t *testing.T) {
	r := newRig(t)
	r.follow()
	r.background(func(ctx context.Context) error { r.catalog.Follow(ctx); return nil })
	before, after := r.live("before", podIP), r.pendingIn("elsewhere", "after", otherIP)
	require.NoError(t, after.attest())
	before.awaitShown()
	assert.False(t, r.pods.Shows(after.identity()))

	require.NoError(t, os.WriteFile(r.profiles, []byte("tenants: {default: {namespace: elsewhere}}"), 0o600))
	after.awaitShown()
	assert.False(t, r.pods.Shows(before.identity()))

	// A watched pod costs the API server nothing. A session that stayed behind still works.
	identify := r.callers(forEver, true)
	r.calls()
	require.NoError(t, errorOf(identify(after.ip, "")))
	assert.False(t, slices.Contains(r.calls(), "get pods"))
	require.NoError(t, errorOf(identify(before.ip, "")))
	assert.Contains(t, r.calls(), "get pods")
}

func TestAKeyLastsAsLongAsItsSessionIsOpen(t *testing.T) {
	const cache = 50 * time.Millisecond
	r, opened := newRig(t), time.Now()
	identify := r.callers(cache, true)
	key := r.setRecord("s", "default", true, opened)
	first, err := identify(otherIP, key)
	require.NoError(t, err)
	assert.Equal(t, "default/s default", first.Address.String()+" "+first.Profile)

	for name, bad := range map[string]string{
		"foreign":   identity.Keys{"another secret"}.Issue(first.Address, opened, opened, identity.KeyLife),
		"no record": keys.Issue(events.Address{Tenant: catalog.DefaultName, Session: "nobody"}, opened, opened, identity.KeyLife),
	} {
		err := errorOf(identify(otherIP, bad))
		require.ErrorIs(t, err, proxy.ErrUnknown, name)
		assert.NotContains(t, err.Error(), bad)
	}

	r.setRecord("s", "default", false, opened)
	time.Sleep(cache)
	assert.ErrorIs(t, errorOf(identify(otherIP, key)), proxy.ErrUnknown)
	second, err := identify(otherIP, r.setRecord("s", "default", true, opened.Add(time.Millisecond)))
	require.NoError(t, err)
	assert.NotEqual(t, first.Grant, second.Grant)
	assert.ErrorIs(t, errorOf(identify(otherIP, key)), proxy.ErrUnknown, "the key of an earlier life")

	// A session's fresh key shares its grant, and does not keep an expired one alive through the cache.
	opened = opened.Add(-25 * time.Hour)
	identify = r.callers(forEver, true)
	old, err := identify(otherIP, r.setRecord("old", "default", true, opened))
	require.NoError(t, err)
	earlier, err := identify(otherIP, keys.Issue(old.Address, opened, opened.Add(13*time.Hour), identity.KeyLife))
	require.NoError(t, err)
	assert.Equal(t, old, earlier)
	assert.ErrorContains(t, errorOf(identify(otherIP, keys.Issue(old.Address, opened, opened, identity.KeyLife))), "expired")

	key = r.setRecord("attested", "attested", true, opened)
	assert.ErrorContains(t, errorOf(identify(otherIP, key)), "identity on")
	assert.NoError(t, errorOf(r.callers(cache, false)(otherIP, key)), "the local provider has only keys")
}

func TestASleepersKeyIsRefused(t *testing.T) {
	r := newRig(t)
	for state, refused := range map[events.State]bool{events.StateSuspended: true, events.StateFailed: true, events.StateResuming: false} {
		address := events.Address{Tenant: catalog.DefaultName, Session: string(state)}
		key := r.setRecord(address.Session, "default", true, time.Now())
		record, err := r.store.Record(t.Context(), address)
		require.NoError(t, err)
		record.Change.State = state
		require.NoError(t, r.store.SaveRecord(t.Context(), address, record))
		if err := errorOf(r.callers(forEver, true)(otherIP, key)); refused {
			assert.ErrorContains(t, err, "asleep", state)
		} else {
			assert.NoError(t, err, state)
		}
	}
}

func TestWithoutNATSNobodyIsKnown(t *testing.T) {
	const cache = 50 * time.Millisecond
	r := newRig(t)
	identify := r.callers(cache, true)
	r.live("pod", podIP)
	given := []string{"", r.setRecord("keyed", "default", true, time.Now())}
	for _, key := range given {
		require.NoError(t, errorOf(identify(podIP, key)))
	}
	r.stopNATS()
	time.Sleep(cache)
	for _, key := range given {
		err := errorOf(identify(podIP, key))
		assert.ErrorContains(t, err, "NATS is down", "it waited for a timeout, or let the caller in")
		assert.NotErrorIs(t, err, proxy.ErrUnknown)
	}
}
