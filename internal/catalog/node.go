package catalog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A decoder checks one value and stores it.
type decoder func(*yaml.Node) error

// fields are the keys that a map may have.
type fields map[string]decoder

type entry struct{ key, value *yaml.Node }

type lineError struct {
	line  int
	cause string
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.cause) }

func errorAt(n *yaml.Node, format string, args ...any) error {
	return &lineError{line: n.Line, cause: fmt.Sprintf(format, args...)}
}

func decodeFields(n *yaml.Node, known fields) error {
	list, err := entries(n)
	if err != nil {
		return err
	}
	for _, e := range list {
		decode, ok := known[e.key.Value]
		if !ok {
			return errorAt(e.key, "unknown key %q; the keys here are %s",
				e.key.Value, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		if err := decode(e.value); err != nil {
			if _, located := errors.AsType[*lineError](err); located {
				return err
			}
			return errorAt(e.key, "%s: %v", e.key.Value, err)
		}
	}
	return nil
}

// entries lists a map, with each key once. Its own entries win over what "<<" merges in.
func entries(n *yaml.Node) ([]entry, error) {
	if isEmpty(n) {
		return nil, nil
	}
	if n.Kind != yaml.MappingNode {
		return nil, errorAt(n, "want a map of keys and values")
	}
	var list []entry
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		if key.ShortTag() != "!!merge" {
			list = append(list, entry{key, value})
			continue
		}
		for _, source := range items(value) {
			merged, err := entries(source)
			if err != nil {
				return nil, err
			}
			list = append(merged, list...)
		}
	}
	return lastOfEach(list), nil
}

// lastOfEach drops the merged entries that later ones override.
func lastOfEach(list []entry) (kept []entry) {
	last := map[string]int{}
	for i, e := range list {
		last[e.key.Value] = i
	}
	for i, e := range list {
		if last[e.key.Value] == i {
			kept = append(kept, e)
		}
	}
	return kept
}

// has reports whether a map that has been decoded has a key.
func has(n *yaml.Node, key string) bool {
	list, _ := entries(n)
	return slices.ContainsFunc(list, func(e entry) bool { return e.key.Value == key })
}

// needs names the first of keys that a decoded entry lacks.
func needs(e entry, keys ...string) error {
	for _, key := range keys {
		if !has(e.value, key) {
			return errorAt(e.key, "%q needs the key %s", e.key.Value, key)
		}
	}
	return nil
}

// items lists a sequence. Any other value counts as a sequence of one.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	list := make([]*yaml.Node, len(n.Content))
	for i, item := range n.Content {
		list[i] = resolve(item)
	}
	return list
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isEmpty(n *yaml.Node) bool { return n.ShortTag() == "!!null" }
