package harness

import (
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
)

var editingConfig sync.Mutex

// AddTenant adds a tenant to the running stack's profile file, with one profile, given as YAML.
// It returns the tenant's name once the worker knows it. A shared stack allows it.
func (s *Stack) AddTenant(t testing.TB, namespace, profile string) string {
	t.Helper()
	name := UniqueName()
	s.writeTenant(t, name, namespace, profile)
	// Closing a session that was never open makes no sandbox.
	probe := Probe(t, s.Conn, events.Address{Tenant: name, Session: "is-the-tenant-known"})
	probe.Await("the reload", func() bool {
		return probe.Result(probe.Send(&events.SessionClose{})).Reason != events.ReasonUnknownTenant
	})
	probe.Await("the tenant's object store", func() bool {
		_, err := probe.js.ObjectStore(t.Context(), events.ObjectBucket(name))
		return err == nil
	})
	return name
}

func (s *Stack) writeTenant(t testing.TB, name, namespace, profile string) {
	t.Helper()
	editingConfig.Lock()
	defer editingConfig.Unlock()
	path := s.ConfigFile
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var file map[string]map[string]any
	var settings any
	require.NoError(t, yaml.Unmarshal(text, &file))
	require.NoError(t, yaml.Unmarshal([]byte(profile), &settings))

	// The defaults hold only while the file lists none.
	if file["profiles"] == nil {
		file["profiles"] = map[string]any{catalog.DefaultName: nil}
	}
	if file["tenants"] == nil {
		file["tenants"] = map[string]any{catalog.DefaultName: nil}
	}
	// Only a tenant that is alone may leave its profiles out.
	for other, value := range file["tenants"] {
		keys, _ := value.(map[string]any)
		listed := map[string]any{"profiles": slices.Collect(maps.Keys(file["profiles"]))}
		maps.Copy(listed, keys)
		file["tenants"][other] = listed
	}
	file["profiles"][name] = settings
	file["tenants"][name] = map[string]any{"namespace": namespace, "profiles": []string{name}}

	text, err = yaml.Marshal(file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path+".new", text, 0o600))
	require.NoError(t, os.Rename(path+".new", path))
	if s.Pods != nil {
		if namespace != catalog.DefaultNamespace {
			s.Pods.Kubectl(t, "apply", "--namespace", namespace, "--filename", "deploy/kustomize/tenant/roles.yaml")
		}
		s.Pods.publishProfiles(t, text)
	}
}
