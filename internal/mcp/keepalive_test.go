package mcp

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhatEndsACall(t *testing.T) {
	revoked := errors.New("revoked")
	for _, c := range []struct {
		version              string
		cause, atOnce, later error
	}{
		{version: "2026-07-28", atOnce: context.Canceled, later: context.Canceled},
		{version: "2025-11-25", later: errUnwatched},
		{version: "", later: errUnwatched},
		{version: "2025-11-25", cause: revoked, atOnce: revoked, later: revoked},
	} {
		synctest.Test(t, func(t *testing.T) {
			request, end := context.WithCancelCause(t.Context())
			r := httptest.NewRequestWithContext(request, http.MethodPost, "/mcp", nil)
			r.Header.Set(versionHeader, c.version)
			ctx, cancel := callContext(r)
			defer cancel()
			end(c.cause)
			synctest.Wait()
			assert.Equal(t, c.atOnce, context.Cause(ctx), c)
			time.Sleep(linger + time.Second)
			assert.Equal(t, c.later, context.Cause(ctx), c)
		})
	}
}
