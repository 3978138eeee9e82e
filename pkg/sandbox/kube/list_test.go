package kube

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

func TestAWatchThatCannotStreamListsInPages(t *testing.T) {
	const claims = 1200
	for name, test := range map[string]struct {
		expire      bool
		wantLargest int
	}{
		"all pages are served": {false, pageSize},
		"the pages expire":     {true, claims},
	} {
		t.Run(name, func(t *testing.T) {
			largest, watchedFrom := 0, make(chan string, 1)
			p := providerFor(t, func(w http.ResponseWriter, r *http.Request) {
				switch query := r.URL.Query(); {
				case query.Has("sendInitialEvents"):
					fail(apierrors.NewBadRequest("cannot stream"))(w, r)
				case query.Has("watch"):
					watchedFrom <- query.Get("resourceVersion")
					<-r.Context().Done()
				case query.Has("continue") && test.expire:
					fail(apierrors.NewResourceExpired("compacted"))(w, r)
				default:
					page := pageOfClaims(r, claims)
					largest = max(largest, len(page.Items))
					answer(http.StatusOK, page)(w, r)
				}
			})
			w := &watch{
				provider: p, namespace: testRef.Namespace,
				changed: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[sandbox.Ref]()),
			}
			defer w.changed.ShutDown()
			informer, err := w.informer(p.claims.RESTClient(), "sandboxclaims", &claimapi.SandboxClaim{}, "")
			require.NoError(t, err)
			go informer.RunWithContext(t.Context())

			require.Eventually(t, func() bool { return informer.HasSynced() && len(watchedFrom) > 0 }, 30*time.Second, time.Millisecond)
			assert.Equal(t, "7", <-watchedFrom)
			assert.Equal(t, test.wantLargest, largest)
			for i := range claims {
				facts := cached[claimFacts](informer, testRef.Namespace, fmt.Sprint("claim-", i))
				require.NotNil(t, facts, "claim %d", i)
				require.Equal(t, testRef, facts.mark.ref)
			}
		})
	}
}

// pageOfClaims ignores the limit at version 0, as the API server's cache does.
func pageOfClaims(r *http.Request, claims int) *claimapi.SandboxClaimList {
	query, page := r.URL.Query(), &claimapi.SandboxClaimList{}
	page.APIVersion, page.Kind, page.ResourceVersion = claimapi.GroupVersion.String(), "SandboxClaimList", "7"
	from, _ := strconv.Atoi(query.Get("continue"))
	if limit, _ := strconv.Atoi(query.Get("limit")); limit > 0 && from+limit < claims && query.Get("resourceVersion") != "0" {
		claims, page.Continue = from+limit, strconv.Itoa(from+limit)
	}
	for i := from; i < claims; i++ {
		claim := readyObjects().claim
		claim.Name = fmt.Sprint("claim-", i)
		page.Items = append(page.Items, *claim)
	}
	return page
}
