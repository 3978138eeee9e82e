package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// The signatures that a hook may have.
const (
	SignatureGitHub   = "github"
	SignatureStandard = "standard"
)

// What tells one delivery of GitHub's from another.
const (
	IdentifyByPayload  = "payload"
	IdentifyByDelivery = "delivery"
)

// What a rule does with a delivery.
const (
	ActionIgnore = "ignore"
	ActionTurn   = "turn"
	ActionClose  = "close"
)

// maxTemplateText leaves most of a session's name to the fields.
const maxTemplateText = 64

var (
	fieldPath     = regexp.MustCompile(`^[^.{}\s]+(\.[^.{}\s]+)*$`)
	templateField = regexp.MustCompile(`\{([^{}]*)\}`)
	templateText  = regexp.MustCompile(`^[A-Za-z0-9-]*$`)
	variableName  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// Hook is a webhook's route. Only the gateway reads the secrets that it names.
type Hook struct {
	Name, Tenant string
	Signature    string
	// A delivery may be signed with any of the secrets.
	SecretFiles, SecretVariables []string
	// Tolerance is how far a signed timestamp may be from now.
	Tolerance time.Duration
	// IdentifyBy is empty if that is left to the kind of event.
	IdentifyBy string
	// The first rule that matches decides.
	Rules []Rule
}

// Rule matches a delivery that has one of Events, if any are given, and whose payload meets all
// of When and none of Unless.
type Rule struct {
	Events       []string
	When, Unless []Condition
	Action       string
	Session      Template
	Profile      string
}

// Condition holds if the field at Path has one of Values. A value that ends in * is a prefix.
type Condition struct {
	Path   string
	Values []string
}

// Template is a session's name with fields of the payload in it: Text[0], Fields[0], Text[1] and
// so on. Text has no underscore, and a dash between any two fields.
type Template struct {
	Text, Fields []string
}

// Hook returns the hook with this route.
func (c *Catalog) Hook(route string) (Hook, bool) {
	hook, ok := c.current.Load().hooks[route]
	return hook, ok
}

func (c *content) decodeHook(e entry, tenants []string) error {
	h := Hook{Name: e.key.Value, Tenant: DefaultName, Tolerance: 5 * time.Minute}
	var rules []*yaml.Node
	if err := decodeFields(e.value, fields{
		"tenant":     oneOf(tenants, &h.Tenant),
		"signature":  choice(&h.Signature, SignatureGitHub, SignatureStandard),
		"secretFile": listOf(&h.SecretFiles, word),
		"secretEnv":  listOf(&h.SecretVariables, variable),
		"tolerance":  deadline(&h.Tolerance),
		"identifyBy": choice(&h.IdentifyBy, IdentifyByPayload, IdentifyByDelivery),
		"rules": listOf(&rules, func(into **yaml.Node) decoder {
			return func(n *yaml.Node) error { *into = n; return nil }
		}),
	}); err != nil {
		return err
	}
	if err := needs(e, "signature", "rules"); err != nil {
		return err
	}
	owner, known := c.tenants[h.Tenant]
	switch {
	case !known:
		return errorAt(e.key, "%q needs a tenant, one of %s", h.Name, strings.Join(tenants, ", "))
	case len(h.SecretFiles)+len(h.SecretVariables) == 0:
		return errorAt(e.key, "%q needs secretFile or secretEnv", h.Name)
	case h.Signature == SignatureGitHub && has(e.value, "tolerance"):
		return errorAt(e.key, "%q can have no tolerance: GitHub signs no timestamp", h.Name)
	case h.Signature != SignatureGitHub && h.IdentifyBy != "":
		return errorAt(e.key, "%q can have no identifyBy: its deliveries have a signed id", h.Name)
	}
	for _, n := range rules {
		rule, err := decodeRule(n, owner.profiles)
		if err != nil {
			return err
		}
		h.Rules = append(h.Rules, rule)
	}
	c.hooks[h.Name] = h
	return nil
}

func decodeRule(n *yaml.Node, profiles []string) (r Rule, err error) {
	err = decodeFields(n, fields{
		"event":   listOf(&r.Events, word),
		"when":    conditions(&r.When),
		"unless":  conditions(&r.Unless),
		"action":  choice(&r.Action, ActionIgnore, ActionTurn, ActionClose),
		"session": template(&r.Session),
		"profile": oneOf(profiles, &r.Profile),
	})
	switch {
	case err != nil:
	case r.Action == "":
		err = errorAt(n, "the rule needs an action: ignore, turn or close")
	case r.Action == ActionIgnore && r.Session.Text != nil:
		err = errorAt(n, "a rule that ignores takes no session")
	case r.Action != ActionIgnore && r.Session.Text == nil:
		err = errorAt(n, "the rule needs a session, such as pr-{repository.id}-{issue.number}")
	case r.Action != ActionTurn && r.Profile != "":
		err = errorAt(n, "only a turn takes a profile")
	}
	return r, err
}

func conditions(into *[]Condition) decoder {
	return func(n *yaml.Node) error {
		list, err := entries(n)
		*into = nil
		for _, e := range list {
			c := Condition{Path: e.key.Value}
			if !fieldPath.MatchString(c.Path) {
				return errorAt(e.key, "%q is not the path of a field, such as issue.state", c.Path)
			}
			if err := listOf(&c.Values, text)(e.value); err != nil {
				return errorAt(e.key, "%s: %v", c.Path, err)
			}
			*into = append(*into, c)
		}
		return err
	}
}

func template(into *Template) decoder {
	return quotedIfBraced(scalar(into, func(text string) (Template, error) {
		t := Template{Text: templateField.Split(text, -1)}
		for _, field := range templateField.FindAllStringSubmatch(text, -1) {
			if !fieldPath.MatchString(field[1]) {
				return t, fmt.Errorf("%q is not the path of a field, such as {issue.number}", field[0])
			}
			t.Fields = append(t.Fields, field[1])
		}
		if fixed := strings.Join(t.Text, ""); text == "" || !templateText.MatchString(fixed) || len(fixed) > maxTemplateText {
			return t, fmt.Errorf("%q must be fields such as {issue.number}, and up to %d of A-Z, a-z, 0-9 and -", text, maxTemplateText)
		}
		for i := 1; i < len(t.Fields); i++ {
			if !strings.Contains(t.Text[i], "-") {
				return t, fmt.Errorf("%q needs a dash between its fields, or 1 and 23 would be the same as 12 and 3", text)
			}
		}
		return t, nil
	}))
}

// quotedIfBraced explains text with a field at its start, which YAML takes for a map.
func quotedIfBraced(read decoder) decoder {
	return func(n *yaml.Node) error {
		if n.Kind == yaml.MappingNode {
			return errors.New("put quotes around a name that starts with {")
		}
		return read(n)
	}
}

// variable does not quote a bad value, which may be the secret itself.
func variable(into *string) decoder {
	return scalar(into, func(text string) (string, error) {
		if !variableName.MatchString(text) {
			return "", errors.New("want the name of an environment variable, not its value")
		}
		return text, nil
	})
}
