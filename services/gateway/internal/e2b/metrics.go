package e2b

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	maxMeasured = 100
	// sizesTimeout is how long a description waits to learn a sandbox's sizes.
	sizesTimeout = 2 * time.Second
)

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int64     `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	MemCache      int64     `json:"memCache"`
	DiskUsed      int64     `json:"diskUsed"`
	DiskTotal     int64     `json:"diskTotal"`
}

func metricOf(s events.Sample) metric {
	m := metric{s.Time, s.Time.Unix(), int64(math.Ceil(s.CPUTotal)), 0, s.MemoryUsed, s.MemoryTotal, s.MemoryCache, s.DiskUsed, s.DiskTotal}
	if s.CPUTotal > 0 {
		m.CPUUsedPct = math.Round(min(s.CPUUsed/s.CPUTotal, 1)*10_000) / 100
	}
	return m
}

func (c *Call) samples(session *client.Session, timeout time.Duration) ([]events.Sample, error) {
	ctx, cancel := context.WithTimeout(c.R.Context(), timeout)
	defer cancel()
	return session.Metrics(ctx)
}

func (c *Call) metrics() error {
	start, startErr := strconv.ParseInt(cmp.Or(c.Query.Get("start"), "0"), 10, 64)
	end, endErr := strconv.ParseInt(cmp.Or(c.Query.Get("end"), strconv.FormatInt(never.Unix(), 10)), 10, 64)
	if startErr != nil || endErr != nil || start < 0 || start > end {
		return problem.BadRequest("start and end must be Unix times in seconds, in that order")
	}
	session, _, err := c.sandbox()
	if err != nil {
		return err
	}
	samples, err := c.samples(session, askTimeout)
	if err != nil {
		return err
	}
	metrics := []metric{}
	for _, sample := range samples {
		if at := sample.Time.Unix(); start <= at && at <= end {
			metrics = append(metrics, metricOf(sample))
		}
	}
	return c.Reply(http.StatusOK, metrics)
}

// latestMetrics leaves out the sandboxes that have none.
func (c *Call) latestMetrics() error {
	names := commaList(c.Query["sandbox_ids"])
	if len(names) == 0 || len(names) > maxMeasured {
		return problem.BadRequest("sandbox_ids must name 1 to %d sandboxes", maxMeasured)
	}
	var mu sync.Mutex
	var asking errgroup.Group
	asking.SetLimit(askedAtOnce)
	latest := map[string]metric{}
	for _, name := range names {
		asking.Go(func() error {
			var samples []events.Sample
			session, _, err := c.sandboxNamed(name)
			if err == nil {
				samples, err = c.samples(session, askTimeout)
			}
			if isGone(err) {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			if len(samples) > 0 {
				latest[name] = metricOf(samples[len(samples)-1])
			}
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return err
	}
	return c.Reply(http.StatusOK, map[string]any{"sandboxes": latest})
}

// measure gives a description the sizes that only the sandbox knows, if it has a pod that answers.
func (c *Call) measure(session *client.Session, l *listed) {
	if samples, _ := c.samples(session, sizesTimeout); len(samples) > 0 {
		m := metricOf(samples[len(samples)-1])
		l.CPUCount, l.MemoryMB, l.DiskSizeMB = m.CPUCount, m.MemTotal>>20, m.DiskTotal>>20
	}
}

func commaList(values []string) []string {
	return strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' })
}
