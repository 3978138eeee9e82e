package catalog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
)

const everythingFile = "testdata/everything.yaml"

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func TestEveryKeyIsRead(t *testing.T) {
	const day = 24 * time.Hour
	catalog, err := Load(everythingFile, DefaultProfile())
	require.NoError(t, err)
	assert.Equal(t, Quota{Open: 200, Awake: 20, Wait: 90 * time.Second, Storage: 5 << 30, Snapshots: 50 << 30}, catalog.Quota("acme"))
	assert.EqualValues(t, 50<<30, catalog.Quota("acme").SnapshotBudget())
	assert.EqualValues(t, 5<<30, Quota{Storage: 5 << 30}.SnapshotBudget())
	assert.EqualValues(t, 100<<30, Quota{}.SnapshotBudget())
	assert.EqualValues(t, 2e9, catalog.MaxFileSize("acme"))
	assert.Equal(t, Profile{
		Name: "agent", Namespace: "acme-sandboxes", Pools: []string{"zone-a", "zone-b"}, Container: "main", Ephemeral: true, ShutdownPolicy: "Retain",
		IdleTimeout: 10 * time.Minute, MaxLifetime: 14 * day, StartTimeout: 90 * time.Second, CommandTimeout: 10 * time.Minute, TurnTimeout: 2 * time.Hour,
		MaxAsleep: 3 * day, GracePeriod: 8 * time.Second,
		Limits: Limits{IdleTimeout: time.Hour, MaxLifetime: 30 * day, MaxAsleep: 7 * day, CommandTimeout: 3 * time.Hour, VolumeSize: 20 << 30},
		Reopen: true, Concurrent: true, MaxConcurrent: 4, MaxEventSize: 64 << 10, MaxOutput: 3 << 19, MaxFileSize: 2e9, EventRate: 5,
		Harness: &wire.Harness{Kind: "http", Argv: []string{"agent", "--name", " a b "}, Dir: "repo", Port: 8080, Path: "/turns", ReadyTimeout: 5 * time.Second},
		Servers: []wire.Server{{Name: "web", Argv: []string{"sh", "-c", "npm start"}, Dir: "site"}},
		Tools: policy.Policy{
			Exec: policy.Rule{Allow: []string{"git", "go test"}, Deny: []string{"git push"}}, Read: policy.Rule{Deny: []string{".env"}},
			Terminals: policy.Rule{Off: true}, Ports: policy.Rule{Allow: []string{"80", "3000-3999"}},
		},
		Turns: map[string]bool{"com.example.*": false, "com.example.review.*": true, "com.example.review.seen": false},
	}, resolved(t, catalog, "acme", ""))
	script := resolved(t, catalog, "acme", "script")
	assert.Equal(t, []any{3, 45 * time.Minute, Limits{DozeFor: 4 * time.Hour, MilliCPU: 1500, Memory: 4 << 30}}, []any{script.Spares, script.DozeFor, script.Limits})

	token, _ := catalog.Token(HashToken("hello"))
	assert.Equal(t, Token{Name: "ci", Tenant: "acme", Session: "build", Expires: time.Date(2030, 1, 2, 15, 4, 5, 0, time.UTC), Scopes: events.ScopeRead | events.ScopeExec}, token)
	issuer, _ := catalog.Issuer("https://login.example.com")
	assert.Equal(t, Issuer{
		Name: "login", Issuer: "https://login.example.com", Audience: "lullwake", Algorithms: []string{"RS256", "EdDSA"},
		JWKSURL: "https://login.example.com/keys", Tenants: []string{"acme"}, TenantClaim: "org", SessionClaim: "sid", ScopesClaim: "scope",
	}, issuer)
	issuer, _ = catalog.Issuer("backend")
	assert.Equal(t, filepath.Join("testdata", "backend.pem"), catalog.Path(issuer.KeyFile))
	hook, _ := catalog.Hook("tickets")
	assert.Equal(t, Hook{
		Name: "tickets", Tenant: "acme", Signature: "standard", Tolerance: time.Minute,
		SecretFiles: []string{"new.secret", "old.secret"}, SecretVariables: []string{"TICKETS_SECRET"},
		Rules: []Rule{{
			Events: []string{"ticket.*"}, When: []Condition{{"data.state", []string{"open", "stalled"}}}, Unless: []Condition{{"data.spam", []string{"true"}}},
			Action: "turn", Session: Template{Text: []string{"ticket-", "-", ""}, Fields: []string{"data.queue", "data.id"}}, Profile: "script",
		}},
	}, hook)
}

func TestFormsOfAnExpiry(t *testing.T) {
	for _, form := range []string{"2030-01-02", "2030-01-02 00:00:00Z", "2030-01-02T05:30:00+05:30", "2030-01-01T19:00:00-0500"} {
		token, _ := parse(t, strings.Replace(read(t, everythingFile), `"2030-01-02T15:04:05Z"`, form, 1)).Token(HashToken("hello"))
		assert.Equal(t, time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC), token.Expires.UTC(), form)
	}
}

func TestForeignTypesGoByTheLongestMatch(t *testing.T) {
	p := resolved(t, parse(t, read(t, everythingFile)), "acme", "")
	for eventType, want := range map[string]bool{
		"com.example.push": false, "com.example.review.asked": true, "com.example.review.seen": false, "org.other": true,
	} {
		assert.Equal(t, want, p.IsTurn(eventType), eventType)
	}
	assert.False(t, DefaultProfile().IsTurn("org.other"))
}

func TestDefaultTimersComeDownToTheirLimits(t *testing.T) {
	p := resolved(t, parse(t, "profiles: {default: {limits: {idleTimeout: 1m, maxLifetime: 720h, maxAsleep: 2h}}}"), "default", "")
	assert.Equal(t, []time.Duration{time.Minute, 720 * time.Hour, 2 * time.Hour}, []time.Duration{p.IdleTimeout, p.MaxLifetime, p.MaxAsleep})
}

func TestAnEphemeralSessionCannotSleepAsASnapshot(t *testing.T) {
	assert.True(t, resolved(t, parse(t, "profiles: {default: {sleep: snapshot}}"), "default", "").SleepsAsSnapshot)
	_, err := Parse([]byte("profiles: {default: {sleep: snapshot, ephemeral: true}}"), DefaultProfile())
	assert.ErrorContains(t, err, "never sleep")
}

func TestOnlyAnEphemeralWorkspaceHasALifetimeByDefault(t *testing.T) {
	for profile, want := range map[string]time.Duration{
		"{}":                                0,
		"{ephemeral: true}":                 48 * time.Hour,
		"{ephemeral: true, maxLifetime: 0}": 0,
		"{ephemeral: true, limits: {maxLifetime: 1h}}": time.Hour,
	} {
		assert.Equal(t, want, resolved(t, parse(t, "profiles: {default: "+profile+"}"), "default", "").MaxLifetime, profile)
	}
}

func TestAProfileDozesOnlyIfItSaysSoAndKeepsItsWorkspace(t *testing.T) {
	for profile, want := range map[string]time.Duration{
		"{}":                                  0,
		"{limits: {dozeFor: 1h}}":             0,
		"{dozeFor: 0, limits: {dozeFor: 1h}}": 0,
		"{dozeFor: 1h, ephemeral: true}":      0,
		"{dozeFor: 1h}":                       time.Hour,
	} {
		assert.Equal(t, want, resolved(t, parse(t, "profiles: {default: "+profile+"}"), "default", "").DozeFor, profile)
	}
}

func TestATenantAmongOthersGetsOnlyTheProfilesThatItLists(t *testing.T) {
	_, err := Parse([]byte("profiles: {default: {}}\ntenants:\n  a: {profiles: default}\n  b: {}"), DefaultProfile())
	assert.EqualError(t, err, `line 4: there are several tenants, so "b" needs the key profiles, with some of default`)
	// Without any in the file, there is nothing that could be another's.
	assert.Len(t, parse(t, "tenants: {a: {}, b: {}}").Profiles("b"), 1)
}

func TestATenantHasAQuotaOfAwakeSessionsByDefault(t *testing.T) {
	assert.Equal(t, 1000, parse(t, "").Quota("default").Awake)
}

// mistake is an edit of everythingFile. The error must have the cause, and the line of the text at.
type mistake struct{ old, new, at, cause string }

// malformed are the mistakes that the schema finds too.
var malformed = []mistake{
	{"awake: 20", "awake: 0", "awake", "not a whole number"},
	{"wait: 90s", "wait: 0s", "wait", "must be above zero"},
	{"sha256: 2CF", "sha256: lwk_SECRET", "sha256", "not the token"},
	{"session: build", "session: a.b", "a.b", "not a name"},
	{`"2030-01-02T15:04:05Z"`, "01/02/2030", "expires", "not a time"},
	{"zone-b", "Zone_B", "pool", "not a Kubernetes name"},
	{"Retain", "retain", "retain", "not one of Delete, DeleteForeground, Retain"},
	{"turnTimeout: 2h", "turnTimeout: 2 hours", "turnTimeout", "not a duration"},
	{"20Gi", "0Gi", "volumeSize", "not a size"},
	{"spares: 3", "spares: -1", "spares", "from 0 to 100"},
	{"cpu: 1.5", "cpu: lots", "lots", "not a number of cores"},
	{"maxConcurrent: 4", "maxConcurrent: 101", "maxConcurrent", "from 1 to 100"},
	{"      kind: http\n", "", "harness", "the kind is missing"},
	{"kind: http", "kind: command", "harness", "are for the kind http"},
	{"/turns", "turns", "harness", "must start with /"},
	{", command: ./turn", "", "kind: command", "the command is missing"},
	{"command: npm start, ", "", "web", "has no command"},
	{"write: allow", "write: false", "write", "not one of allow, deny"},
	{"terminals: deny", "terminals: {deny: sh}", "terminals", "either allow or deny"},
	{"com.example.*", "com.*.push", "com.*", "followed by *"},
	{"com.example.*", "dev.lullwake.exec", "dev.lullwake", "outside dev.lullwake."},
	{"pypi.example", "https://me:SECRET@pypi.example", "pypi.example", "not a URL"},
	{"*.example.org", "*example.org", "example.org", "*.DOMAIN"},
	{"10.1.0.0/16", "private", "privateRanges", "not an IP address"},
	{"https://API", "http://API", "upstream", "want an https URL"},
	{"https://API", "https://me:SECRET@API", "upstream", "no user"},
	{"MODEL_URL", "https_proxy", "variable", "for Lullwake to set"},
	{"{session}", "{user}", "{user}", "only fields"},
	{`["keys/{tenant}/{session}", keys/shared]`, "{tenant}", "{tenant}", "put quotes"},
	{"scheme: Key", "scheme: Key SECRET", "scheme", "one word"},
	{"secretFile: keys/git, ", "", "git: {", "needs the key secretFile"},
	{"username: robot", "username: robot, header: x-key", "git: {", "no header or scheme"},
	{"username: robot", "username: robot:SECRET", "git: {", "no colon"},
	{"EdDSA", "HS256", "HS256", "not one of RS256"},
	{"    audience: lullwake\n", "", "login:", "needs the key audience"},
	{"keyFile: backend.pem, ", "", "backend", "either keyFile or jwksUrl"},
	{"TICKETS_SECRET", "whsec_SECRET=", "secretEnv", "not its value"},
	{"    secretFile: [new.secret, old.secret]\n    secretEnv: TICKETS_SECRET\n", "", "tickets", "needs secretFile or secretEnv"},
	{"action: turn", "action: ignore", "event:", "takes no session"},
	{"        session: ticket-{data.queue}-{data.id}\n", "", "event:", "needs a session"},
	{"ticket-{data.queue}-{data.id}", "{data.id}", "{data.id}", "put quotes"},
	{"ticket-{", "ticket_{", "ticket_", "A-Z, a-z, 0-9 and -"},
}

var inconsistent = []mistake{
	{"idleTimeout: 10m", "idleTimeout: 0", "idleTimeout", "over the profile's own limit of 1h"},
	{"dozeFor: 45m", "dozeFor: 5h", "dozeFor", "over the profile's own limit of 4h"},
	{"3000-3999", "3999-3000", "ports", "not a port"},
	{"      ci:", "      cd: {sha256: " + HashToken("hello") + "}\n      ci:", "ci:", `same sha256 as token "cd"`},
	{"https://login.example.com/keys", "http://login.example.com/keys", "jwksUrl", "loopback only"},
	{"/v1/", "/v1/%2e%2e", "upstream", "has dots"},
	{"{tenant}/{session}", "{session}", "{session}", "needs {tenant} too"},
	{"{tenant}/{session}", "{tenant}-{session}", "{session}", "a slash or a dot"},
	{"x-key", "connection", "header", "cannot carry a secret"},
	{"MODEL_KEY", "MODEL_URL", "model:", "both its variable and its placeholder"},
	{"GIT_URL", "MODEL_KEY", "git: {", `"model" sets too`},
	{"issuer: backend", `issuer: "https://login.example.com"`, "backend", "same issuer"},
	{"tenants: acme", "tenants: acne", "acne", "not defined; there is acme"},
	{"    tenant: acme\n", "", "tickets", "needs a tenant"},
	{"signature: standard", "signature: github", "tickets", "no tolerance"},
	{"profile: script", "profile: scrip", "profile:", "not defined"},
	{"action: turn", "action: close", "event:", "only a turn takes a profile"},
	{"}-{", "}{", "ticket-", "needs a dash"},
}

func (m mistake) apply(t *testing.T) string {
	text := read(t, everythingFile)
	require.Contains(t, text, m.old)
	return strings.Replace(text, m.old, m.new, 1)
}

func TestMistakesNameTheirLineAndCause(t *testing.T) {
	for _, m := range append(malformed, inconsistent...) {
		text := m.apply(t)
		_, err := Parse([]byte(text), DefaultProfile())
		var located *lineError
		if assert.ErrorAs(t, err, &located, "%q", m) {
			assert.Contains(t, located.cause, m.cause)
			assert.NotContains(t, located.cause, "SECRET")
			assert.Equal(t, strings.Count(text[:strings.Index(text, m.at)], "\n")+1, located.line, located.cause)
		}
	}
}
