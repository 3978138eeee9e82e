package gateway

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// A planting puts a marker of its own in each thing that a session can store.
type planting struct {
	caller
	*harness.Session
	path    string
	markers map[string]string
}

func (c caller) planting(tenant, name string) *planting {
	return &planting{c.as(tenant), c.probe(tenant, name), pathOf(name), map[string]string{}}
}

func (p *planting) mark(what string) string {
	p.markers[what] = "m" + strings.ToLower(rand.Text())
	return p.markers[what]
}

func (p *planting) ask(shortType, format string, args ...any) (result events.Result) {
	p.caller.t.Helper()
	p.post(p.path+"/"+shortType, fmt.Sprintf(format, args...)).is(http.StatusOK).into(&result)
	return result
}

// buried returns content that does not compress, with a marker in it.
func buried(marker string, size int) string {
	content := make([]byte, size)
	_, _ = rand.Read(content)
	return string(content[:size/2]) + marker + string(content[size/2:])
}

func (p *planting) plantAll() {
	t := p.caller.t
	p.ask("exec", `{"command":"echo %s | tee early"}`, p.mark("an earlier session"))
	p.ask("snapshot.create", `{}`)
	p.ask("session.close", `{}`)

	p.ask("session.open", `{"env":{"A":%q},"annotations":{"a":%q}}`, p.mark("env"), p.mark("annotation"))
	p.post(p.path+"/exec", fmt.Sprintf(`{"command":"cat; echo $B >&2; echo ran # %s","stdin":%q,"env":{"B":%q}}`,
		p.mark("command"), p.mark("stdout"), p.mark("stderr")), "Idempotency-Key", "late").is(http.StatusOK)
	p.ask("code.run", `{"language":"bash","code":"echo %s"}`, p.mark("code"))
	p.ask("prompt", `{"text":%q}`, p.mark("prompt"))
	p.ask("session.wake", `{"after":"1h","name":%q,"event":{"type":"dev.lullwake.prompt","data":%q}}`, p.mark("alarm"), p.mark("alarm's event"))
	p.ask("file.write", `{"path":%q,"text":%q}`, p.mark("path"), p.mark("small file"))
	p.ask("file.read", `{"path":%q}`, p.markers["path"])
	p.do(http.MethodPut, p.path+"/files/large", buried(p.mark("large file"), 1<<20))
	require.NotNil(t, p.ask("file.read", `{"path":"large"}`).Object)
	p.ask("snapshot.create", `{"name":%q,"labels":{"a":%q}}`, p.mark("snapshot's name"), p.mark("snapshot's label"))
	p.post(p.path+"/links", fmt.Sprintf(`{"port":80,"lasting":true,"name":%q}`, p.mark("link"))).is(http.StatusOK)
	p.socket(p.path + "/terminal?command=echo+" + p.mark("terminal")).until(p.markers["terminal"])

	objects := blob.Bucket{Conn: p.stack.Conn, Tenant: p.Tenant}
	_, err := objects.NewWriter(rand.Text()).For(p.Session.Session).Put(t.Context(), strings.NewReader(p.mark("abandoned upload")))
	require.NoError(t, err)
	own, err := objects.Put(t.Context(), rand.Text(), strings.NewReader(p.mark("producer's object")))
	require.NoError(t, err)
	p.OK(p.Send(&events.FileWrite{Path: "own", Content: events.Content{Object: &own}}))
	p.SendRaw(nil, []byte(p.mark("dead letter")))
	p.SendRaw(nil, fmt.Appendf(nil, `{"specversion":"1.0","id":"flow","source":"test","type":"org.%s","correlationid":%q}`, p.mark("type"), p.mark("attribute")))
	p.SendRaw(nil, []byte(structured("bad", "exec", fmt.Sprintf(`{%q:1}`, p.mark("rejected")))))
	p.AwaitOutput(p.Exec("echo running; sleep 600 # "+p.mark("running")), "running")
	p.Exec("echo " + p.mark("queued"))
}

// everything returns all that the installation stores, by where it is.
func everything(t *testing.T, stack *harness.Stack) map[string][]byte {
	all := map[string][]byte{}
	js, err := jetstream.New(stack.Conn)
	require.NoError(t, err)
	names := js.StreamNames(t.Context())
	for name := range names.Name() {
		stream, err := js.Stream(t.Context(), name)
		require.NoError(t, err)
		for from := uint64(1); ; {
			msg, err := stream.GetMsg(t.Context(), from, jetstream.WithGetMsgSubject(">"))
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				break
			}
			require.NoError(t, err)
			all[name], from = fmt.Appendf(all[name], "%s %s %s\n", msg.Subject, msg.Header, msg.Data), msg.Sequence+1
		}
	}
	require.NoError(t, names.Err())

	for _, dir := range []string{stack.SnapshotDir, stack.LocalDir} {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				data, _ := os.ReadFile(path) // Sandboxes come and go meanwhile.
				all[path] = append(append(data, decompressed(data)...), path...)
			}
			return nil
		})
	}

	runs, err := stack.TemporalClient.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{PageSize: 1000})
	require.NoError(t, err)
	for _, run := range runs.GetExecutions() {
		id := run.GetExecution()
		history, _ := stack.TemporalClient.WorkflowService().GetWorkflowExecutionHistory(t.Context(), // It may just have been deleted.
			&workflowservice.GetWorkflowExecutionHistoryRequest{Namespace: stack.TemporalNamespace, Execution: id})
		all["Temporal "+id.GetWorkflowId()+" "+id.GetRunId()] = []byte(history.String())
	}
	return all
}

// decompressed returns what the Zstandard frames in data hold.
func decompressed(data []byte) (plain []byte) {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	defer decoder.Close()
	for magic := []byte{0x28, 0xb5, 0x2f, 0xfd}; bytes.Contains(data, magic); data = data[1:] {
		data = data[bytes.Index(data, magic):]
		frames, _ := decoder.DecodeAll(data, nil) // What follows a frame need not be one.
		plain = append(plain, frames...)
	}
	return plain
}

// found says where each marker is, as text or in base64.
func (p *planting) found(all map[string][]byte) map[string][]string {
	found := map[string][]string{}
	for what, marker := range p.markers {
		forms := [][]byte{[]byte(marker)}
		for shift := range 3 {
			forms = append(forms, base64.StdEncoding.AppendEncode(nil, []byte(marker[shift:shift+21])))
		}
		for where, data := range all {
			if slices.ContainsFunc(forms, func(form []byte) bool { return bytes.Contains(data, form) }) {
				found[what] = append(found[what], where)
			}
		}
	}
	return found
}

func (p *planting) requireAllFound() {
	p.caller.t.Helper()
	require.ElementsMatch(p.caller.t, slices.Collect(maps.Keys(p.markers)), slices.Collect(maps.Keys(p.found(everything(p.caller.t, p.stack)))))
}

func keptIn(result events.Result) (kept []string) {
	for _, k := range result.Kept {
		kept = append(kept, strings.TrimSpace(k.What+" "+k.Name))
	}
	return kept
}

var alwaysKept = []string{events.KeptIDs, events.KeptUsage, events.KeptAudit}

// TestPurge has an installation of its own, all of which it searches.
func TestPurge(t *testing.T) {
	t.Parallel()
	c := callerOf(t, harness.Start(t, harness.WithGateway(), harness.Local(), harness.WithFlags(harness.Worker, "--heartbeat-timeout=3s"), harness.WithConfig(`
tenants: {default: {profiles: default}, other: {profiles: default}}
profiles: {default: {harness: {kind: command, command: cat}}}`)))

	t.Run("leaves nothing, though the worker dies", func(t *testing.T) {
		c := callerOf(t, c.stack)
		p, neighbours := c.planting("default", "a"), []*planting{c.planting("default", "ab"), c.planting("other", "a")}
		for _, n := range neighbours {
			n.ask("exec", `{"command":"echo %s"}`, n.mark("command"))
			n.do(http.MethodPut, n.path+"/files/large", buried(n.mark("large file"), 1<<20))
			n.ask("file.read", `{"path":"large"}`)
			n.ask("snapshot.create", `{"name":%q}`, n.mark("snapshot"))
			n.SendRaw(nil, []byte(n.mark("dead letter")))
			n.ask("session.close", `{}`)
			n.audited(n.Session, "action=session.close")
		}
		p.plantAll()
		p.requireAllFound()
		before := everything(t, c.stack)
		runs := slices.DeleteFunc(slices.Collect(maps.Keys(before)), func(where string) bool {
			return !strings.HasPrefix(where, "Temporal "+ring.WorkflowID(p.Address)+" ")
		})
		require.NotEmpty(t, runs)

		states, err := c.stack.Conn.SubscribeSync(p.OutSubject(events.KindState))
		require.NoError(t, err)
		id := p.Send(&events.SessionPurge{})
		for closed := false; !closed; {
			msg, err := states.NextMsg(harness.Patience)
			require.NoError(t, err)
			closed = bytes.Contains(msg.Data, []byte(`"state":"closed"`))
		}
		c.stack.Worker.Kill()
		c.stack.Worker.Start()
		assert.Equal(t, alwaysKept, keptIn(p.OK(id)))

		after := everything(t, c.stack)
		assert.Empty(t, p.found(after))
		for _, n := range neighbours {
			for what, places := range n.found(before) {
				assert.ElementsMatch(t, places, n.found(after)[what], "the %s of %s", what, n.Address)
			}
		}
		for _, run := range runs {
			id := strings.Fields(run)
			p.Await("Temporal to delete "+run, func() bool {
				_, err := c.stack.TemporalClient.DescribeWorkflow(t.Context(), id[1], id[2])
				return err != nil
			})
		}

		late := p.audited(p.Session, "id=late")
		assert.Equal(t, []any{"token:harness", events.OutcomeOK, ""}, []any{late.Actor.Name, late.Outcome, late.Text})
		assert.Equal(t, id, p.audited(p.Session, "action=session.purge").ID)
		assert.Equal(t, alwaysKept, keptIn(p.ask("session.purge", `{}`)), "it can be repeated")

		p.ask("session.open", `{}`)
		var again events.Result
		p.post(p.path+"/exec", fmt.Sprintf(`{"command":"cat; echo $B >&2; echo ran # %s","stdin":%q,"env":{"B":%q}}`,
			p.markers["command"], p.markers["stdout"], p.markers["stderr"]), "Idempotency-Key", "late").is(http.StatusOK).into(&again)
		assert.Contains(t, again.Message, "purged")
		assert.Empty(t, stdout(again), "a late duplicate runs nothing")
		assert.Empty(t, stdout(p.ask("exec", `{"command":"ls"}`)))
	})

	t.Run("keeps only what others use", func(t *testing.T) {
		c := callerOf(t, c.stack)
		p, fork, idle := c.planting("default", "origin"), c.planting("default", "fork"), c.planting("default", "idle")
		common := buried(fork.mark("common"), 1<<20)
		p.do(http.MethodPut, p.path+"/files/common", common)
		// It is a small part of a pack that the fork needs.
		p.do(http.MethodPut, p.path+"/files/secret", buried(p.mark("secret"), 1<<10))
		origin := p.ask("snapshot.create", `{}`).Snapshot
		fork.ask("session.open", `{"from":%q}`, origin)
		idle.ask("session.open", `{"from":%q}`, origin)
		fork.ask("file.remove", `{"path":"secret"}`)
		forks := fork.ask("snapshot.create", `{}`).Snapshot
		shared, err := blob.Bucket{Conn: c.stack.Conn, Tenant: "default"}.Put(t.Context(), "shared", strings.NewReader(fork.mark("object")))
		require.NoError(t, err)
		for _, s := range []*planting{p, fork} {
			s.OK(s.Send(&events.FileWrite{Path: "shared", Content: events.Content{Object: &shared}}))
		}
		fork.ask("session.close", `{}`)
		p.ask("session.close", `{}`)

		assert.Equal(t, append(alwaysKept, "object shared", "snapshot "+origin, events.KeptForks), keptIn(p.ask("session.purge", `{}`)))
		c.get("/v1/snapshots/" + origin).is(http.StatusNotFound)
		p.requireAllFound()

		idle.ask("session.close", `{}`)
		assert.Equal(t, append(alwaysKept, events.KeptForks), keptIn(p.ask("session.purge", `{}`)))
		assert.Empty(t, p.found(everything(t, c.stack)))
		fork.requireAllFound()
		fork.ask("session.open", `{"from":%q}`, forks)
		assert.True(t, common == fork.get(fork.path+"/files/common").is(http.StatusOK).body, "the fork's snapshot is whole")
	})

	t.Run("of an unknown name says so", func(t *testing.T) {
		result := callerOf(t, c.stack).planting("default", "nobody").ask("session.purge", `{}`)
		assert.Equal(t, []any{events.OutcomeOK, events.ReasonNotFound}, []any{result.Outcome, result.Reason})
		callerOf(t, c.stack).get(pathOf("nobody")).is(http.StatusNotFound)
	})
}
