//go:build cluster

package sessions

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// Each transition is begun while the calls that it needs fail, and they go on failing for 30 s.
func TestStuckTransition(t *testing.T) {
	t.Parallel()
	for name, fails := range map[string]func(*http.Request) bool{
		"every call": func(*http.Request) bool { return true },
		"all but reads": func(r *http.Request) bool {
			return r.Method != http.MethodGet || strings.HasSuffix(r.URL.Path, "/exec")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			api := harness.NewAPIProxy(t, "")
			stack := harness.Start(t, api.Option())
			starting, resuming, suspending, closing := newProbe(t, stack), newProbe(t, stack), newProbe(t, stack), newProbe(t, stack)
			working := suspending.Exec("echo up; sleep 5; echo done")
			resuming.Exec("echo kept > f")
			asleep := resuming.Send(&events.SessionSuspend{})
			closing.Run("true")
			resuming.OK(asleep)
			suspending.AwaitOutput(working, "up")

			api.Fail(fails)
			began := time.Now()
			started, resumed := starting.Exec("true"), resuming.Exec("cat f")
			suspended, closed := suspending.Send(&events.SessionSuspend{}), closing.Send(&events.SessionClose{})
			starting.Await("the outage to last", func() bool { return time.Since(began) > 30*time.Second && api.Failed() > 10 })
			require.Empty(t, append(starting.Results(started), closing.Results(closed)...))
			api.Fail(nil)

			starting.OK(started)
			require.Equal(t, "kept\n", *resuming.OK(resumed).Stdout)
			require.Equal(t, "up\ndone\n", *suspending.OK(working).Stdout)
			suspending.OK(suspended)
			closing.OK(closed)
			closing.requireNothingLeft(closing.lastState().Sandbox)
			require.Equal(t, "starting awake", starting.states())
		})
	}
}

func TestDriftWhileNobodyCanSee(t *testing.T) {
	t.Parallel()
	for _, blind := range []string{"API server", "watcher"} {
		t.Run(blind+" down", func(t *testing.T) {
			t.Parallel()
			api := harness.NewAPIProxy(t, "")
			stack := harness.Start(t, api.Option(), harness.WithFlags(harness.Worker, "--fallback-read=1s"))
			podless, claimless, sleeper := newProbe(t, stack), newProbe(t, stack), newProbe(t, stack)
			podless.Exec("echo kept > f")
			sleeper.Exec("true")
			asleep := sleeper.Send(&events.SessionSuspend{})
			doomed, lost, queued := claimless.block(), podless.block(), podless.Exec("cat f")
			sleeper.OK(asleep)

			if blind == "watcher" {
				stack.Watcher.Kill()
			} else {
				api.Down()
				podless.Await("reads to fail", func() bool { return api.Failed() > 10 })
				require.Empty(t, podless.Results(lost), "a read that failed says nothing of the work")
			}
			podless.deletePart(pods)
			claimless.deletePart(claims)
			sleeper.deletePart(sandboxes)
			api.Fail(nil)

			require.Equal(t, events.OutcomeLost, podless.Result(lost).Outcome)
			require.Equal(t, "kept\n", *podless.OK(queued).Stdout)
			claimless.requireWorkspaceLost()
			require.Equal(t, events.OutcomeLost, claimless.Result(doomed).Outcome)
			if blind == "watcher" {
				stack.Watcher.Start()
			}
			sleeper.requireWorkspaceLost()
		})
	}
}
