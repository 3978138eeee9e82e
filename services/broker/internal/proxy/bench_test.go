package proxy

import (
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkAddedTime sends each request both directly and through the proxy, on open connections.
// Its added-µs, the difference of the medians, should be under 1,000.
func BenchmarkAddedTime(b *testing.B) {
	plain, secure := serve(b, hello, plainHTTP), serve(b, hello, overTLS)
	r := startRoute(b, secure, "", func(p *Proxy) { p.options.Recheck = 250 * time.Millisecond })
	r.reconfigure(secure.route("")+`, allow: "example.com:*"`, "")
	for _, way := range []struct {
		name     string
		upstream *standIn
		client   *http.Client
		url      string
	}{
		{"tunnel", secure, r.client(theKey, secure), "https://example.com:" + secure.port},
		{"plain", plain, r.client(theKey), "http://example.com:" + plain.port},
		{"route", secure, &http.Client{Transport: &http.Transport{}}, "http://" + r.address + api + "/messages"},
	} {
		b.Run(way.name, func(b *testing.B) {
			var direct, proxied []time.Duration
			for b.Loop() {
				direct = append(direct, timeGet(b, way.upstream.Client(), way.upstream.URL))
				proxied = append(proxied, timeGet(b, way.client, way.url))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(direct), "direct-µs")
			b.ReportMetric(median(proxied)-median(direct), "added-µs")
		})
	}
}

func timeGet(b *testing.B, client *http.Client, url string) time.Duration {
	began := time.Now()
	answer, err := client.Get(url)
	require.NoError(b, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	took := time.Since(began)
	require.NoError(b, err)
	require.Equal(b, "hello", string(body))
	return took
}

func median(times []time.Duration) (microseconds float64) {
	slices.Sort(times)
	return float64(times[len(times)/2]) / float64(time.Microsecond)
}
