package events

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// field is a request's field as its json tag describes it. One that is never omitted is required.
type field struct {
	name     string
	index    []int
	required bool
}

var structFields = func() map[reflect.Type][]field {
	all := map[reflect.Type][]field{}
	for _, t := range []reflect.Type{reflect.TypeFor[Object](), reflect.TypeFor[ContainerVariable](), reflect.TypeFor[Volume](), reflect.TypeFor[Resources](), reflect.TypeFor[TTY](), reflect.TypeFor[Deadline]()} {
		all[t] = fieldsOf(t)
	}
	for _, traits := range typeTable {
		all[traits.data] = fieldsOf(traits.data)
	}
	return all
}()

func fieldsOf(t reflect.Type) []field {
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		if !f.Anonymous {
			name, _, optional := strings.Cut(f.Tag.Get("json"), ",")
			fields = append(fields, field{name, f.Index, !optional})
		}
	}
	return fields
}

// bindStruct fills a struct from an object, strictly. Prefix goes before field names in messages.
func bindStruct(target reflect.Value, object value, prefix string) error {
	fields := structFields[target.Type()]
	given := make([]value, len(fields))
	for key, v := range object.members() {
		name := key.text()
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == name })
		switch {
		case i < 0:
			return unknownField(prefix, name, fields)
		case given[i] != nil:
			return fmt.Errorf("%s%s is given twice", prefix, name)
		}
		given[i] = v
	}
	for i, f := range fields {
		if v := given[i]; v != nil && v.kind() != jsonNull {
			if err := bindField(target.FieldByIndex(f.index), v, prefix+f.name); err != nil {
				return err
			}
		} else if f.required {
			return fmt.Errorf("%s%s is required", prefix, f.name)
		}
	}
	return nil
}

func unknownField(prefix, name string, fields []field) error {
	if len(fields) == 0 {
		return fmt.Errorf("unknown field %s: there are none", quote(prefix+name))
	}
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return fmt.Errorf("unknown field %s: the nearest is %q", quote(prefix+name), prefix+nearest(name, names))
}

func bindField(target reflect.Value, v value, name string) error {
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	var err error
	switch p := target.Addr().Interface().(type) {
	case *string:
		if err = v.expect(jsonString); err == nil {
			*p = v.text()
		}
	case *bool:
		*p, err = v[0] == 't', v.expect(jsonBoolean)
	case *int64:
		*p, err = readInteger(v)
	case *[]byte:
		*p, err = decodeBase64(v)
	case *map[string]string:
		*p, err = readStringMap(v)
	case *Command:
		*p, err = readCommand(v)
	case *Duration:
		*p, err = readDuration(v)
	case *Cores:
		*p, err = readCores(v)
	case *Mode:
		*p, err = readMode(v)
	case *time.Time:
		if err = v.expect(jsonString); err == nil {
			*p, err = parseTime(v.text())
		}
	case *json.RawMessage:
		*p = json.RawMessage(v)
	case *[]ContainerVariable, *[]Volume:
		if err = v.expect(jsonArray); err == nil {
			return bindList(target, v, name)
		}
	default:
		if err = v.expect(jsonObject); err == nil {
			return bindStruct(target, v, name+".")
		}
	}
	return named(name, err)
}

func bindList(target reflect.Value, list value, name string) error {
	for element := range list.elements() {
		i := target.Len()
		target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
		if err := bindField(target.Index(i), element, fmt.Sprintf("%s[%d]", name, i)); err != nil {
			return err
		}
	}
	return nil
}

func readInteger(v value) (int64, error) {
	if err := v.expect(jsonNumber); err != nil {
		return 0, err
	}
	n, ok := v.integer(64)
	if !ok {
		return 0, errors.New("must be a whole number that fits in 64 bits")
	}
	return n, nil
}

func readStringMap(v value) (map[string]string, error) {
	if err := v.expect(jsonObject); err != nil {
		return nil, err
	}
	m := map[string]string{}
	for key, entry := range v.members() {
		name := key.text()
		if _, repeated := m[name]; repeated {
			return nil, fmt.Errorf("entry %s is given twice", quote(name))
		}
		if err := entry.expect(jsonString); err != nil {
			return nil, fmt.Errorf("entry %s %w", quote(name), err)
		}
		m[name] = entry.text()
	}
	return m, nil
}

// unmarshal is the UnmarshalJSON of a type that bindField reads with read.
func unmarshal[T any](target *T, b []byte, what string, read func(value) (T, error)) error {
	v, err := readJSON(b, MaxDepth)
	if err != nil || v.kind() == jsonNull {
		return named(what, err)
	}
	result, err := read(v)
	if err == nil {
		*target = result
	}
	return named(what, err)
}
