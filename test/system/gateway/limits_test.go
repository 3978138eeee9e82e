package gateway

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// rawConn is a connection that is used a few bytes at a time.
type rawConn struct {
	net.Conn
	caller
	asked *http.Request
}

func (c caller) dial() *rawConn {
	c.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.base, "http://"))
	require.NoError(c.t, err)
	c.t.Cleanup(func() { conn.Close() })
	require.NoError(c.t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	return &rawConn{Conn: conn, caller: c}
}

// begin sends the headers of a request, and none of its body.
func (c caller) begin(method, path string, length int) *rawConn {
	c.t.Helper()
	conn := c.dial()
	conn.asked = c.request(method, path, nil)
	conn.say(fmt.Sprintf("%s %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", method, path, c.token, length))
	return conn
}

func (c *rawConn) say(text string) {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	require.NoError(c.t, err)
}

func (c *rawConn) reply() reply {
	c.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(c), c.asked)
	require.NoError(c.t, err)
	defer response.Body.Close()
	return c.read(c.asked, response)
}

// awaitHangUp returns how many bytes came first.
func (c *rawConn) awaitHangUp() int64 {
	c.t.Helper()
	n, err := io.Copy(io.Discard, c)
	require.NotErrorIs(c.t, err, os.ErrDeadlineExceeded)
	return n
}

func TestBodySizeLimits(t *testing.T) {
	c := calling(t)
	_, path := c.newSession()
	for route, length := range map[string]int{path + "/events": 1 << 20, "/v1/tokens": 1 << 20, path + "/links": 1 << 20, "/v1/hooks/github": 25<<20 + 1} {
		c.begin(http.MethodPost, route, length).reply().problem(http.StatusRequestEntityTooLarge, "too_large", "limit")
	}
	// Bytes grow by a third on their way into an event.
	c.post(path+"/events", noise(900<<10), binary("1", "com.example.blob", "image/png")...).problem(http.StatusRequestEntityTooLarge, "too_large", "bytes")
	overProfile := c.postEvent(path+"/events"+patiently, "2", "prompt", `"`+strings.Repeat("a", 600<<10)+`"`)
	assert.Equal(t, events.ReasonTooLarge, overProfile.result().Reason)
}

// untilRefused repeats a request for as long as it gets status.
func untilRefused(t *testing.T, status int, request func() reply) (taken int, refusal reply) {
	t.Helper()
	for ; taken < 1000; taken++ {
		if refusal = request(); refusal.status != status {
			return taken, refusal
		}
	}
	require.FailNow(t, "there is no limit")
	return
}

func TestRateLimits(t *testing.T) {
	c, _ := callingReplica(t, "--rate=2", "--failure-rate=1", "--proxies=1")
	exhaust := func(c caller, status int, headers ...string) (int, reply) {
		return untilRefused(t, status, func() reply { return c.get("/v1/token", headers...) })
	}

	narrowed := c.narrowed("greedy")
	taken, refusal := exhaust(narrowed, http.StatusOK)
	assert.GreaterOrEqual(t, taken, 10)
	assert.Equal(t, "1", refusal.problem(http.StatusTooManyRequests, "rate_limited", "2 requests a second").header.Get("Retry-After"))
	taken, refusal = exhaust(c, http.StatusOK)
	assert.GreaterOrEqual(t, taken, 9, "one session has used up its tenant's rate")
	refusal.problem(http.StatusTooManyRequests, "rate_limited", "")
	c.as("rival").get("/v1/token").is(http.StatusOK)
	c.stack.NewSession(t).Await("the rate to recover", func() bool { return c.get("/v1/token").status == http.StatusOK })

	// Only the hop that the proxy added counts, so changing the others gains nothing.
	guesses := 0
	_, refusal = untilRefused(t, http.StatusUnauthorized, func() reply {
		guesses++
		return c.with("guess").get("/v1/token", "X-Forwarded-For", fmt.Sprintf("2001:db8:%x::1, 192.0.2.1", guesses))
	})
	refusal.problem(http.StatusTooManyRequests, "too_many_failures", "address")
	c.with("guess").get("/v1/token", "X-Forwarded-For", "192.0.2.2").is(http.StatusUnauthorized)
	c.as("rival").get("/v1/token", "X-Forwarded-For", "192.0.2.1").is(http.StatusOK)

	// Bad signatures cost a good delivery from the same address nothing.
	_, refusal = untilRefused(t, http.StatusUnauthorized, func() reply { return c.github("rival", "guess", "ping", "{}") })
	refusal.problem(http.StatusTooManyRequests, "too_many_failures", "address")
	c.github("rival", rivalSecret, "ping", "{}").is(http.StatusOK)
}

func TestStreamLimits(t *testing.T) {
	c, _ := callingReplica(t, "--streams=2")
	s, path := c.newSession()
	narrowed := c.narrowed(s.Session)
	first := narrowed.stream(path + "/events")
	narrowed.get(path+"/events").problem(http.StatusTooManyRequests, "too_many_streams", "half")
	c.stream("/v1/states")
	c.postEvent(path+"/events"+patiently, "1", "exec", command("true")).problem(http.StatusTooManyRequests, "too_many_streams", "2 streams")
	c.get("/v1/sessions?limit=1").is(http.StatusOK)
	c.as("rival").stream("/v1/states")

	require.NoError(t, first.response.Body.Close())
	s.Await("a free place", func() bool { return narrowed.get(path+"/events?follow=false").status == http.StatusOK })
	assert.Empty(t, s.Answers(), "the refused event was stored")
}

func TestSlowClientsAreDroppedAndQuietOnesAreNot(t *testing.T) {
	c, replica := callingReplica(t, "--client-timeout=2s", "--log-level=debug")
	s, path := c.newSession()
	const large = 48 << 20 // More than the kernel's buffers take.
	s.Run(fmt.Sprintf("echo whole > f; head -c %d /dev/zero > large", large))

	quiet := c.stream(path + "/events?after=now&kind=output")
	headers := c.dial()
	headers.say("GET /livez HTTP/1.1\r\n")
	stalled := c.begin(http.MethodPut, path+"/files/f", 100)
	stalled.say("half")
	unread := c.with("wrong").begin(http.MethodPut, path+"/files/f", 100)
	trickling := c.begin(http.MethodPost, path+"/events", 100_000)
	go func() {
		for err := error(nil); err == nil; time.Sleep(100 * time.Millisecond) {
			_, err = io.WriteString(trickling, " ")
		}
	}()
	deaf := c.begin(http.MethodGet, path+"/files/large", 0)

	assert.Equal(t, "late\n", stdout(c.postEvent(path+"/events"+patiently, "1", "exec", command("sleep 3; echo late")).result()))
	quiet.until("late")
	stalled.reply().problem(http.StatusRequestTimeout, "too_slow", "slowly")
	for _, conn := range []*rawConn{headers, unread, trickling} {
		conn.awaitHangUp()
	}
	s.Await("the download to be dropped", func() bool { return strings.Contains(replica.Log(), `"route":"GET /v1/sessions/{session}/files/`) })
	assert.Less(t, deaf.awaitHangUp(), int64(large))
	assert.Equal(t, "whole\n", s.Run("cat f"))
}
