package gateway

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func (c caller) snapshots(query string) (ids []string, next string) {
	c.t.Helper()
	var page struct {
		Snapshots []events.Snapshot
		Next      string
	}
	c.get("/v1/snapshots?" + query).is(http.StatusOK).into(&page)
	for _, s := range page.Snapshots {
		ids = append(ids, s.ID)
	}
	return ids, page.Next
}

func TestSnapshotsAreListedDescribedAndDeletedWithNoWake(t *testing.T) {
	c := calling(t)
	s, _ := c.newSession()
	named := s.OK(s.Send(&events.SnapshotCreate{Name: "v1", Labels: map[string]string{"kind": "good"}})).Snapshot
	plain := s.OK(s.Send(&events.SnapshotCreate{})).Snapshot
	undisturbed, own := asleep(t, s), "session="+s.Session

	first, next := c.snapshots(own + "&limit=1")
	rest, _ := c.snapshots(own + "&after=" + next)
	assert.ElementsMatch(t, []string{named, plain}, append(first, rest...))
	good, _ := c.snapshots(own + "&label=kind=good")
	assert.Equal(t, []string{named}, good)
	assert.Equal(t, named, c.get("/v1/snapshots/"+s.Session+"/v1").is(http.StatusOK).field("id"))
	assert.Equal(t, "v1", c.remove("/v1/snapshots/"+named).is(http.StatusOK).field("name"))
	c.get("/v1/snapshots/"+named).problem(http.StatusNotFound, "not_found", named)
	c.get("/v1/snapshots/a%20b").problem(http.StatusBadRequest, "bad_request", "SESSION/NAME")
	c.get("/v1/snapshots?session=").problem(http.StatusBadRequest, "bad_request", "session")
	undisturbed()
}

func TestToANarrowedTokenOnlyItsSessionsSnapshotsExist(t *testing.T) {
	c := calling(t)
	other, _ := c.newSession()
	other.Run("echo secret > secret")
	name := rand.Text()
	id := other.OK(other.Send(&events.SnapshotCreate{Name: name})).Snapshot
	own, path := c.newSession()
	narrow := c.narrowed(own.Session)

	// answers has what each route says of a reference, with that left out.
	answers := func(ref string) string {
		var all strings.Builder
		for _, r := range []reply{narrow.get("/v1/snapshots/" + ref), narrow.remove("/v1/snapshots/" + ref)} {
			fmt.Fprintln(&all, r.is(http.StatusNotFound).body)
		}
		for shortType, data := range map[string]string{"snapshot.restore": `{"snapshot":%q}`, "session.open": `{"from":%q}`} {
			data = fmt.Sprintf(data, ref)
			result := narrow.postEvent(path+"/events"+patiently, rand.Text(), shortType, data).result()
			require.Equal(t, events.ReasonNotFound, result.Reason, shortType)
			assert.Equal(t, result.Message, narrow.post(path+"/"+shortType, data).field("message"))
			if shortType == "session.open" {
				fmt.Fprintln(&all, result.Message)
			}
		}
		for _, tool := range []string{"rollback", "snapshot_delete"} {
			fmt.Fprintln(&all, narrow.tool(tool, object{"snapshot": ref}).body)
		}
		fmt.Fprintln(&all, narrow.tool("session_open", object{"from": ref}).body)
		return strings.ReplaceAll(all.String(), ref, "")
	}
	assert.Equal(t, answers(events.SnapshotPrefix+strings.Repeat("0", 32)), answers(id))
	assert.Equal(t, answers("never-taken"), answers(name))
	assert.Equal(t, answers(other.Session+"/never-taken"), answers(other.Session+"/"+name))

	// An alarm's event is only for the agent, and an agent may not send these types.
	restore := fmt.Sprintf(`{"snapshot":%q}`, id)
	narrow.postEvent(path+"/events"+patiently, "alarm", "session.wake", `{"event":{"type":"dev.lullwake.snapshot.restore","data":`+restore+`}}`).is(http.StatusOK)
	assert.Contains(t, own.Run(`lullwake-runner emit dev.lullwake.snapshot.restore '`+restore+`' 2>&1 || true`), "snapshot.restore")
	assert.Empty(t, own.Run("ls"))

	// Another's name is free to use, and then means its own.
	mine := narrow.postEvent(path+"/events"+patiently, "mine", "snapshot.create", fmt.Sprintf(`{"name":%q}`, name)).result().Snapshot
	assert.Equal(t, mine, narrow.postEvent(path+"/events"+patiently, "back", "snapshot.restore", fmt.Sprintf(`{"snapshot":%q}`, name)).result().Snapshot)
	listed, _ := narrow.snapshots("")
	assert.Equal(t, []string{mine}, listed)
	listed, _ = narrow.snapshots("session=" + other.Session)
	assert.Empty(t, listed)
	c.get("/v1/snapshots/"+name).problem(http.StatusConflict, "conflict", "ambiguous")
	c.get("/v1/snapshots/" + id).is(http.StatusOK)
}
