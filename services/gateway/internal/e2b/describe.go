package e2b

import (
	"cmp"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// The annotations that keep what only E2B's API asks of a session.
const (
	templateNote = "e2b/template"
	publicNote   = "e2b/public"
	hostNote     = "e2b/host"
	// metadataNote and its key name a piece of metadata that is no label.
	metadataNote = "e2b/metadata/"
)

// never is when a sandbox with no deadline ends, since the SDKs insist on a time.
var never = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// splitMetadata makes a label of each pair that can be one, so that Lullwake lists and counts by it.
func splitMetadata(metadata map[string]string) (labels, annotations map[string]string) {
	labels, annotations = map[string]string{}, map[string]string{}
	for key, value := range metadata {
		if events.IsLabel(key, value) {
			labels[key] = value
		} else {
			annotations[metadataNote+key] = value
		}
	}
	return labels, annotations
}

func metadataOf(status events.Status) map[string]string {
	metadata := map[string]string{}
	for name, value := range status.Annotations {
		if key, ok := strings.CutPrefix(name, metadataNote); ok {
			metadata[key] = value
		}
	}
	maps.Copy(metadata, status.Labels)
	return metadata
}

func templateOf(status events.Status) string {
	return cmp.Or(status.Annotations[templateNote], status.Profile)
}

// identity is what every description of a sandbox has.
type identity struct {
	SandboxID   string `json:"sandboxID"`
	TemplateID  string `json:"templateID"`
	Alias       string `json:"alias"`
	ClientID    string `json:"clientID"`
	EnvdVersion string `json:"envdVersion"`
}

func identityOf(status events.Status) identity {
	return identity{status.Session, templateOf(status), templateOf(status), "lullwake", EnvdVersion}
}

// handle is what an SDK needs to use a sandbox.
type handle struct {
	identity
	Domain       string `json:"domain"`
	AccessToken  string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`
}

func (p Plane) handle(status events.Status, pass Pass) handle {
	return handle{identityOf(status), p.Domain, pass.token(accessUse, status.OpenedAt), pass.token(trafficUseFor(templateOf(status)), status.OpenedAt)}
}

type listed struct {
	identity
	StartedAt time.Time `json:"startedAt"`
	EndAt     time.Time `json:"endAt"`
	State     string    `json:"state"`
	// The sizes are zero where they are not known.
	CPUCount   int64             `json:"cpuCount"`
	MemoryMB   int64             `json:"memoryMB"`
	DiskSizeMB int64             `json:"diskSizeMB"`
	Metadata   map[string]string `json:"metadata"`
}

const running, paused = "running", "paused"

func stateOf(status events.Status) string {
	if status.Paused {
		return paused
	}
	return running
}

func listedOf(status events.Status) listed {
	end := cmp.Or(status.ClosesAt, never)
	if status.Paused {
		end = status.ChangedAt
	} else if d := status.Deadline; d != nil && d.At.Before(end) {
		end = d.At
	}
	return listed{
		identity: identityOf(status), StartedAt: status.OpenedAt, EndAt: end, State: stateOf(status), Metadata: metadataOf(status),
		CPUCount: wholeCores(status.Resources.MilliCPU()), MemoryMB: status.Resources.MemoryBytes() >> 20,
	}
}

func wholeCores(milli int64) int64 { return (milli + 999) / 1000 }

type detail struct {
	listed
	Domain    string `json:"domain"`
	Internet  *bool  `json:"allowInternetAccess,omitempty"`
	Lifecycle struct {
		OnTimeout  string `json:"onTimeout"`
		AutoResume bool   `json:"autoResume"`
	} `json:"lifecycle"`
	Network struct {
		Public bool   `json:"allowPublicTraffic"`
		Host   string `json:"maskRequestHost,omitempty"`
	} `json:"network"`
}

func (c *Call) info() error {
	session, status, err := c.sandbox()
	if err != nil {
		return err
	}
	d := detail{listed: listedOf(status), Domain: c.Domain}
	c.measure(session, &d.listed)
	d.Lifecycle.OnTimeout, d.Lifecycle.AutoResume = "kill", status.AutoResume
	if status.Deadline != nil && status.Deadline.Then != events.ThenClose {
		d.Lifecycle.OnTimeout = "pause"
	}
	if c.offline(c.profileOf(status)) {
		d.Internet = new(false)
	}
	d.Network.Public, d.Network.Host = c.Public(status), status.Annotations[hostNote]
	return c.Reply(http.StatusOK, d)
}
