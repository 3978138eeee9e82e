package events

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

func (*SessionOpen) Type() string    { return TypeSessionOpen }
func (*SessionWake) Type() string    { return TypeSessionWake }
func (*SessionSuspend) Type() string { return TypeSessionSuspend }
func (*SessionClose) Type() string   { return TypeSessionClose }
func (*Exec) Type() string           { return TypeExec }
func (*Cancel) Type() string         { return TypeCancel }
func (*FileWrite) Type() string      { return TypeFileWrite }
func (*FileRead) Type() string       { return TypeFileRead }
func (*FileEdit) Type() string       { return TypeFileEdit }
func (*FileList) Type() string       { return TypeFileList }
func (*FileRemove) Type() string     { return TypeFileRemove }
func (*Prompt) Type() string         { return TypePrompt }

func (r *SessionOpen) validate() error {
	if r.Profile != "" {
		if err := checkName("profile", r.Profile); err != nil {
			return err
		}
	}
	return cmp.Or(
		checkFrom(r.From),
		checkDuration("idleTimeout", r.IdleTimeout),
		checkDuration("dozeFor", r.DozeFor),
		checkDuration("maxLifetime", r.MaxLifetime),
		checkDuration("maxAsleep", r.MaxAsleep),
		r.Resources.validate(),
		checkEnv(r.Env),
		checkLabels(r.Labels),
		checkAnnotations(r.Annotations),
		r.Deadline.validate(),
		checkContainerEnv(r.ContainerEnv),
		checkVolumes(r.Volumes),
	)
}

func (r *SessionSuspend) validate() error {
	if r.Depth != "" && r.Depth != DepthDoze && r.Depth != DepthSuspend {
		return fmt.Errorf("depth must be %s or %s, not %s", DepthDoze, DepthSuspend, quote(r.Depth))
	}
	return nil
}

func (*SessionClose) validate() error { return nil }

func (r *Exec) validate() error {
	if r.PreferBash && len(r.Command.Argv) > 0 {
		return errors.New("preferBash is for a command that is a string")
	}
	if r.Stdin != "" && len(r.StdinBase64) > 0 {
		return errors.New("give stdin or stdinBase64, not both")
	}
	if r.StdinObject != nil {
		if r.Stdin != "" || len(r.StdinBase64) > 0 {
			return errors.New("stdinObject cannot be combined with stdin or stdinBase64")
		}
		if err := checkObject("stdinObject", r.StdinObject); err != nil {
			return err
		}
	}
	if !utf8.ValidString(r.Stdin) {
		return errors.New("stdin is not valid UTF-8: send it as stdinBase64")
	}
	return cmp.Or(r.Command.validate(), checkPath("cwd", r.Cwd), checkEnv(r.Env), checkDuration("timeout", r.Timeout), r.TTY.validate(), named("tag", checkAttributeText(r.Tag)))
}

func (r *Cancel) validate() error {
	return cmp.Or(checkTarget(r.Source, r.ID), checkGiven("id", r.ID))
}

func (r *FileWrite) validate() error {
	switch {
	case r.Archive && (r.Append || r.Mode != nil):
		return errors.New("archive cannot be combined with append or mode")
	case r.Archive && r.Attributes != nil:
		return errors.New("archive cannot be combined with attributes")
	case r.Mode != nil && *r.Mode > 0o777:
		return fmt.Errorf("mode must be at most 0777, not %s", r.Mode)
	}
	if err := checkGivenPath("path", r.Path); err != nil || r.forms() == 1 {
		return cmp.Or(err, r.check(), CheckAttributes(r.Attributes))
	}
	return errors.New("give exactly one of text, base64 and object")
}

func (c Content) forms() (n int) {
	for _, given := range []bool{c.Text != nil, c.Base64 != nil, c.Object != nil} {
		if given {
			n++
		}
	}
	return n
}

func (c Content) check() error {
	switch {
	case c.forms() > 1:
		return errors.New("give at most one of text, base64 and object")
	case c.Text != nil && !utf8.ValidString(*c.Text):
		return errors.New("text is not valid UTF-8: send it as base64")
	case c.Object != nil:
		return checkObject("object", c.Object)
	}
	return nil
}

func checkObject(field string, o *Object) error {
	switch err := checkAttributeText(o.Name); {
	case err != nil:
		return named(field+".name", err)
	case o.Size < 0:
		return fmt.Errorf("%s.size %w", field, errNegative)
	case o.XXH64 != "" && o.SHA256 != "":
		return fmt.Errorf("%s takes sha256 or xxh64, not both", field)
	case o.XXH64 != "":
		if len(o.XXH64) != 16 || !madeOf(o.XXH64, lowerHex) {
			return fmt.Errorf("%s.xxh64 must be 16 lower-case hex digits, not %s", field, quote(o.XXH64))
		}
	case len(o.SHA256) != 64 || !madeOf(o.SHA256, lowerHex):
		return fmt.Errorf("%s.sha256 must be 64 lower-case hex digits, not %s", field, quote(o.SHA256))
	}
	return checkGiven(field+".name", o.Name)
}

func (r *FileRead) validate() error {
	switch {
	case r.Offset < 0:
		return fmt.Errorf("offset %w", errNegative)
	case r.Length != nil && *r.Length < 0:
		return fmt.Errorf("length %w", errNegative)
	case r.Archive && (r.Offset != 0 || r.Length != nil):
		return errors.New("archive cannot be combined with offset or length")
	}
	return cmp.Or(checkGiven("path", r.Path), checkPath("path", r.Path))
}

func (r *FileEdit) validate() error {
	return cmp.Or(
		checkGiven("path", r.Path), checkPath("path", r.Path),
		checkGiven("old", r.Old), checkText("old", r.Old), checkText("new", r.New),
	)
}

func (r *FileList) validate() error {
	switch {
	case r.Depth < 0:
		return fmt.Errorf("depth %w", errNegative)
	case r.Depth > 0 && !r.Recursive:
		return errors.New("depth needs recursive")
	case r.After != "" && r.Recursive:
		return errors.New("after cannot be combined with recursive")
	}
	return cmp.Or(checkPath("path", r.Path), checkPath("after", r.After))
}

func (r *FileRemove) validate() error {
	return cmp.Or(checkGiven("path", r.Path), checkPath("path", r.Path))
}

func checkGiven(name, s string) error {
	if s == "" {
		return fmt.Errorf("%s must not be empty", name)
	}
	return nil
}

// checkText refuses what encoding to JSON would silently change.
func checkText(name, s string) error {
	if !utf8.ValidString(s) {
		return fmt.Errorf("%s is not valid UTF-8", name)
	}
	return nil
}

// checkOSText is for text that goes into a system call, where a NUL would end it.
func checkOSText(name, s string) error {
	if strings.IndexByte(s, 0) >= 0 {
		return fmt.Errorf("%s must not hold a NUL byte", name)
	}
	return checkText(name, s)
}

func checkPath(name, path string) error {
	if len(path) > maxPathSize {
		return overLimit("%s is over the limit of %d bytes", name, maxPathSize)
	}
	return checkOSText(name, path)
}

// checkEnv never quotes a value: it may be a secret all the same.
func checkEnv(env map[string]string) error {
	if len(env) > MaxEnv {
		return overLimit("env has %d variables, over the limit of %d", len(env), MaxEnv)
	}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !madeOf(name, letters+digits+"_") || madeOf(name[:1], digits) {
			shown, _, hasValue := strings.Cut(name, "=")
			if hasValue {
				shown += "=..."
			}
			return fmt.Errorf("env name %s must be letters, digits and _, and not start with a digit", quote(shown))
		}
		if err := checkOSText("env entry "+quote(name), env[name]); err != nil {
			return err
		}
		size += len(name) + len(env[name])
	}
	if size > MaxEnvSize {
		return overLimit("env has %d bytes, over the limit of %d", size, MaxEnvSize)
	}
	return nil
}

func checkAnnotations(annotations map[string]string) error {
	for name, value := range annotations {
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return errors.New("annotations must be valid UTF-8")
		}
	}
	return nil
}

// IsLabel reports whether a name and a value make a label.
func IsLabel(name, value string) bool { return checkLabels(map[string]string{name: value}) == nil }

func checkLabels(labels map[string]string) error {
	if len(labels) > MaxLabels {
		return overLimit("labels has %d entries, over the limit of %d", len(labels), MaxLabels)
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		switch label := labels[name]; {
		case len(name) > maxNameSize || !madeOf(name, letters+digits+"_-./"):
			return fmt.Errorf("label name %s must be 1 to %d of A-Z a-z 0-9 _ - . /", quote(name), maxNameSize)
		case len(label) > maxLabelValueSize:
			return overLimit("label %s is over the limit of %d bytes", quote(name), maxLabelValueSize)
		case !utf8.ValidString(label) || strings.ContainsFunc(label, unicode.IsControl):
			return fmt.Errorf("label %s must be valid UTF-8 without control characters", quote(name))
		}
	}
	return nil
}
