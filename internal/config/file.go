package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/internal/wire"
)

// Default returns the catalog of an installation that has no file.
func Default() *Catalog { return builtIn(DefaultProfile()) }

func builtIn(base Profile) *Catalog {
	return &Catalog{
		profiles: map[string]Profile{DefaultName: base},
		tenants: map[string]tenant{DefaultName: {
			namespace:      DefaultNamespace,
			profiles:       []string{DefaultName},
			defaultProfile: DefaultName,
		}},
	}
}

// Load reads the file at path, or no file for the empty path.
// Profiles take the settings that they leave out from base.
func Load(path string, base Profile) (*Catalog, error) {
	if path == "" {
		return builtIn(base), nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the profile file: %w", err)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		// More likely a failed write than a wish to drop every tenant.
		return nil, fmt.Errorf("%s is empty; write {} in it for the defaults", path)
	}
	catalog, err := Parse(data, base)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return catalog, nil
}

// Parse is Load for a file's content.
func Parse(data []byte, base Profile) (*Catalog, error) {
	root, err := parseDocument(data)
	if err != nil {
		return nil, err
	}
	var tenants, profiles []entry
	if err := decodeFields(root, fields{
		"tenants":  namedEntries(&tenants),
		"profiles": namedEntries(&profiles),
	}); err != nil {
		return nil, err
	}

	catalog := builtIn(base)
	if len(profiles) > 0 {
		clear(catalog.profiles)
	}
	for _, e := range profiles {
		if catalog.profiles[e.key.Value], err = decodeProfile(e, base); err != nil {
			return nil, err
		}
	}

	if len(tenants) == 0 {
		tenants = []entry{{key: &yaml.Node{Value: DefaultName, Line: root.Line}, value: &yaml.Node{}}}
	}
	clear(catalog.tenants)
	defined := slices.Sorted(maps.Keys(catalog.profiles))
	for _, e := range tenants {
		if catalog.tenants[e.key.Value], err = decodeTenant(e, defined); err != nil {
			return nil, err
		}
	}
	return catalog, nil
}

// plainer rewords the YAML library's errors.
var plainer = strings.NewReplacer(
	"yaml: ", "",
	"unmarshal errors:\n  ", "",
	"cannot start any token", "cannot start any token, such as a tab in the indentation or a backquote",
)

// parseDocument returns the root of the file's one document.
func parseDocument(data []byte) (*yaml.Node, error) {
	root := &yaml.Node{}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return root, nil
		}
		if err == nil {
			// A full decode finds repeated keys and alias loops, which a tree of nodes keeps.
			err = document.Decode(new(any))
		}
		switch {
		case err != nil:
			return nil, errors.New(plainer.Replace(err.Error()))
		case isEmpty(document.Content[0]):
		case !isEmpty(root):
			return nil, errorAt(&document, "a second document starts here; the file must hold one")
		default:
			root = document.Content[0]
		}
	}
}

func decodeProfile(e entry, base Profile) (Profile, error) {
	p := base
	p.Name = e.key.Value
	err := decodeFields(e.value, fields{
		"pool":           objectName(&p.Pool),
		"container":      label(&p.Container),
		"idleTimeout":    timer(&p.IdleTimeout),
		"maxLifetime":    timer(&p.MaxLifetime),
		"startTimeout":   deadline(&p.StartTimeout),
		"commandTimeout": timer(&p.CommandTimeout),
		"reopen":         boolean(&p.Reopen),
		"concurrent":     boolean(&p.Concurrent),
		"maxConcurrent":  count(&p.MaxConcurrent, wire.MaxRunning),
		"maxEventSize":   size(&p.MaxEventSize),
		"maxOutput":      size(&p.MaxOutput),
		"maxFileSize":    size(&p.MaxFileSize),
	})
	return p, err
}

func decodeTenant(e entry, defined []string) (tenant, error) {
	t := tenant{namespace: DefaultNamespace, profiles: defined}
	if err := decodeFields(e.value, fields{
		"namespace":      label(&t.namespace),
		"profiles":       someOf(defined, &t.profiles),
		"defaultProfile": oneOf(defined, &t.defaultProfile),
	}); err != nil {
		return t, err
	}
	switch {
	case t.defaultProfile != "":
		if !slices.Contains(t.profiles, t.defaultProfile) {
			return t, errorAt(e.key, "the defaultProfile %q is not among the profiles of tenant %q", t.defaultProfile, e.key.Value)
		}
	case slices.Contains(t.profiles, DefaultName):
		t.defaultProfile = DefaultName
	case len(t.profiles) == 1:
		t.defaultProfile = t.profiles[0]
	default:
		return t, errorAt(e.key, "tenant %q needs a defaultProfile, one of %s", e.key.Value, strings.Join(t.profiles, ", "))
	}
	return t, nil
}
