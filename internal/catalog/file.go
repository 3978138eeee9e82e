package catalog

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Parse is [Load] for a file's content.
func Parse(data []byte, base Profile) (*Catalog, error) {
	parsed, err := parseContent(data, base)
	if err != nil {
		return nil, err
	}
	catalog := &Catalog{}
	catalog.current.Store(parsed)
	return catalog, nil
}

func parseContent(data []byte, base Profile) (*content, error) {
	root, err := parseDocument(data)
	if err != nil {
		return nil, err
	}
	var tenants, profiles, issuers, hooks []entry
	if err := decodeFields(root, fields{
		"tenants":  namedEntries(&tenants),
		"profiles": namedEntries(&profiles),
		"issuers":  namedEntries(&issuers),
		"hooks":    namedEntries(&hooks),
	}); err != nil {
		return nil, err
	}
	orDefault := func(entries []entry) []entry {
		if len(entries) == 0 {
			return []entry{{key: &yaml.Node{Value: DefaultName, Line: root.Line}, value: &yaml.Node{}}}
		}
		return entries
	}

	c := &content{
		tenants: map[string]tenant{}, profiles: map[string]Profile{},
		tokens: map[string]Token{}, issuers: map[string]Issuer{}, hooks: map[string]Hook{},
		replaced: make(chan struct{}),
	}
	for _, e := range orDefault(profiles) {
		if c.profiles[e.key.Value], err = decodeProfile(e, base); err != nil {
			return nil, err
		}
	}
	defined := slices.Sorted(maps.Keys(c.profiles))
	for _, e := range orDefault(tenants) {
		if c.tenants[e.key.Value], err = c.decodeTenant(e, defined, len(tenants) > 1 && len(profiles) > 0); err != nil {
			return nil, err
		}
	}
	defined = slices.Sorted(maps.Keys(c.tenants))
	for _, e := range issuers {
		if err := c.decodeIssuer(e, defined); err != nil {
			return nil, err
		}
	}
	for _, e := range hooks {
		if err := c.decodeHook(e, defined); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// plainer rewords the YAML library's errors.
var plainer = strings.NewReplacer(
	"yaml: ", "",
	"unmarshal errors:\n  ", "",
	"cannot start any token", "cannot start any token, such as a tab in the indentation or a backquote",
	"mapping values are not allowed in this context", "a key cannot stand here; check the indentation, and that a plain space follows each colon",
)

func syntaxError(err error) error {
	text := plainer.Replace(err.Error())
	// The library leaves the number out for the first line.
	if strings.HasPrefix(text, "found character") || strings.HasPrefix(text, "a key cannot") {
		text = "line 1: " + text
	}
	return errors.New(text)
}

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
			return nil, syntaxError(err)
		case isEmpty(document.Content[0]):
		case !isEmpty(root):
			return nil, errorAt(&document, "a second document starts here; the file must hold one")
		default:
			root = document.Content[0]
		}
	}
}

func (c *content) decodeTenant(e entry, defined []string, mustList bool) (tenant, error) {
	t := tenant{namespace: DefaultNamespace, profiles: defined, quota: defaultQuota}
	if err := decodeFields(e.value, fields{
		"namespace":      label(&t.namespace),
		"profiles":       someOf(defined, &t.profiles),
		"defaultProfile": oneOf(defined, &t.defaultProfile),
		"tokens":         c.tokensOf(e.key.Value),
		"quota": block(fields{
			"open":      count(&t.quota.Open, math.MaxInt32),
			"awake":     count(&t.quota.Awake, math.MaxInt32),
			"wait":      deadline(&t.quota.Wait),
			"storage":   size(&t.quota.Storage),
			"snapshots": size(&t.quota.Snapshots),
		}),
	}); err != nil {
		return t, err
	}
	switch {
	case mustList && !has(e.value, "profiles"):
		// A profile made for one tenant, with its secrets and pools, must not fall to the others.
		return t, errorAt(e.key, "there are several tenants, so %q needs the key profiles, with some of %s", e.key.Value, strings.Join(defined, ", "))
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
