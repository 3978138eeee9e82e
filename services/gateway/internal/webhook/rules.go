package webhook

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	maxNameSize = 128
	// hashSize is 120 bits in base32, since whoever names a branch can search for a collision.
	hashSize = 24
)

var unsafeRun = regexp.MustCompile(`[^A-Za-z0-9]+`)

// Delivery is a payload whose signature is good.
type Delivery struct {
	hook catalog.Hook
	// id is the same for a redelivery.
	id, event string
	body      []byte
	payload   map[string]any
}

func (d *Delivery) parse() error {
	decoder := json.NewDecoder(bytes.NewReader(d.body))
	decoder.UseNumber() // An id may not fit a float.
	if !json.Valid(d.body) || decoder.Decode(&d.payload) != nil || d.payload == nil {
		return problem.BadRequest("the payload is not a JSON object")
	}
	return nil
}

// Match returns the first rule that matches, or one that ignores, and why.
func (d *Delivery) Match() (rule catalog.Rule, why string) {
	ignore := catalog.Rule{Action: catalog.ActionIgnore}
	if d.hook.Signature == catalog.SignatureGitHub && d.event == "ping" {
		return ignore, "pong"
	}
	for i, rule := range d.hook.Rules {
		if (rule.Events == nil || matches(rule.Events, d.event)) &&
			!slices.ContainsFunc(rule.When, func(c catalog.Condition) bool { return !d.meets(c) }) &&
			!slices.ContainsFunc(rule.Unless, d.meets) {
			return rule, fmt.Sprintf("rule %d matches", i+1)
		}
	}
	return ignore, "no rule matches"
}

func matches(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, open := strings.CutSuffix(pattern, "*")
		return text == pattern || open && strings.HasPrefix(text, prefix)
	})
}

func (d *Delivery) meets(c catalog.Condition) bool {
	return slices.ContainsFunc(find(d.payload, strings.Split(c.Path, ".")), func(v any) bool { return matches(c.Values, textOf(v)) })
}

// find returns the values at a path, leaving out null. In a list a number picks one element, and
// any other step goes into each.
func find(v any, path []string) (found []any) {
	switch v := v.(type) {
	case nil:
		return nil
	case []any:
		if len(path) > 0 {
			if i, err := strconv.Atoi(path[0]); err == nil && i >= 0 && i < len(v) {
				return find(v[i], path[1:])
			}
		}
		for _, element := range v {
			found = append(found, find(element, path)...)
		}
		return found
	case map[string]any:
		if len(path) > 0 {
			return find(v[path[0]], path[1:])
		}
	}
	if len(path) > 0 {
		return nil
	}
	return []any{v}
}

// textOf is empty for an object, which only * matches.
func textOf(v any) string {
	if _, isObject := v.(map[string]any); isObject {
		return ""
	}
	return fmt.Sprint(v)
}

// Session fills in a template. Fields of only letters and digits stand as they are. With any
// other the name is a readable stem, an underscore, which no plain name has, and a hash.
func (d *Delivery) Session(t catalog.Template) (string, error) {
	stem, exact := t.Text[0], t.Text[0]
	for i, path := range t.Fields {
		found := find(d.payload, strings.Split(path, "."))
		if len(found) != 1 || textOf(found[0]) == "" {
			return "", problem.New(http.StatusUnprocessableEntity, "no_session_name", "the payload has no single value at %s to name the session by", path)
		}
		value := textOf(found[0])
		stem += unsafeRun.ReplaceAllString(value, "-") + t.Text[i+1]
		// With no dash left in a field, the dashes between fields say where each ends.
		exact += unsafeRun.ReplaceAllStringFunc(value, func(run string) string { return fmt.Sprintf("(%x)", run) }) + t.Text[i+1]
	}
	if stem == exact && len(stem) <= maxNameSize {
		return stem, nil
	}
	sum := sha256.Sum256([]byte(exact))
	hash := strings.ToLower(base32.StdEncoding.EncodeToString(sum[:]))[:hashSize]
	// A name that starts with a dash would read as a flag.
	return strings.TrimLeft(stem[:min(len(stem), maxNameSize-hashSize-1)], "-") + "_" + hash, nil
}
