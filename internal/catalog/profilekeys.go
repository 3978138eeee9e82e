package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	maxServers   = 16
	maxSpares    = 100
	maxEventRate = 10_000
)

func decodeProfile(e entry, base Profile) (Profile, error) {
	p := base
	p.Name = e.key.Value
	var sleep string
	err := decodeFields(e.value, fields{
		"pool":           listOf(&p.Pools, objectName),
		"container":      label(&p.Container),
		"ephemeral":      boolean(&p.Ephemeral),
		"shutdownPolicy": choice(&p.ShutdownPolicy, "Delete", "DeleteForeground", "Retain"),
		"sleep":          choice(&sleep, "volume", "snapshot"),
		"spares":         scalar(&p.Spares, parseSpares),
		"idleTimeout":    timer(&p.IdleTimeout),
		"dozeFor":        timer(&p.DozeFor),
		"maxLifetime":    timer(&p.MaxLifetime),
		"maxAsleep":      timer(&p.MaxAsleep),
		"startTimeout":   deadline(&p.StartTimeout),
		"commandTimeout": timer(&p.CommandTimeout),
		"turnTimeout":    timer(&p.TurnTimeout),
		"gracePeriod":    gracePeriod(&p.GracePeriod),
		"limits": block(fields{
			"idleTimeout":    deadline(&p.Limits.IdleTimeout),
			"dozeFor":        deadline(&p.Limits.DozeFor),
			"maxLifetime":    deadline(&p.Limits.MaxLifetime),
			"maxAsleep":      deadline(&p.Limits.MaxAsleep),
			"commandTimeout": deadline(&p.Limits.CommandTimeout),
			"volumeSize":     size(&p.Limits.VolumeSize),
			"resources":      block(fields{"cpu": scalar(&p.Limits.MilliCPU, parseCPU), "memory": size(&p.Limits.Memory)}),
		}),
		"reopen":        boolean(&p.Reopen),
		"concurrent":    boolean(&p.Concurrent),
		"maxConcurrent": count(&p.MaxConcurrent, wire.MaxRunning),
		"maxEventSize":  size(&p.MaxEventSize),
		"maxOutput":     size(&p.MaxOutput),
		"maxFileSize":   size(&p.MaxFileSize),
		"harness":       harness(&p.Harness),
		"servers":       servers(&p.Servers),
		"tools":         tools(&p.Tools),
		"types":         types(&p.Turns),
		"eventRate":     count(&p.EventRate, maxEventRate),
		"identity":      boolean(&p.Identity),
		"offline":       boolean(&p.Offline),
		"publicPorts":   boolean(&p.PublicPorts),
		"egress":        egress(&p.Egress),
	})
	if err != nil {
		return p, err
	}
	if p.SleepsAsSnapshot = sleep == "snapshot"; p.SleepsAsSnapshot && p.Ephemeral {
		return p, errorAt(e.key, "profile %q is ephemeral, so its sessions never sleep: leave out ephemeral or sleep", p.Name)
	}
	if p.Offline && p.Egress != nil {
		return p, errorAt(e.key, "profile %q has egress, so it is not offline: leave out one of them", p.Name)
	}
	if p.Ephemeral && !has(e.value, "maxLifetime") {
		p.MaxLifetime = EphemeralLifetime
	}
	if p.Ephemeral {
		p.DozeFor = 0
	}
	if p.DozeFor > 0 {
		err = within(e, "dozeFor", &p.DozeFor, p.Limits.DozeFor)
	}
	return p, cmp.Or(
		err,
		within(e, "idleTimeout", &p.IdleTimeout, p.Limits.IdleTimeout),
		within(e, "maxLifetime", &p.MaxLifetime, p.Limits.MaxLifetime),
		within(e, "maxAsleep", &p.MaxAsleep, p.Limits.MaxAsleep),
		within(e, "commandTimeout", &p.CommandTimeout, p.Limits.CommandTimeout),
	)
}

// within lowers a default timer to its limit, and refuses one that the profile itself sets higher.
func within(profile entry, key string, timer *time.Duration, limit time.Duration) error {
	if !Exceeds(*timer, limit) {
		return nil
	}
	given, _ := entries(profile.value) // it has been decoded
	if i := slices.IndexFunc(given, func(e entry) bool { return e.key.Value == key }); i >= 0 {
		return errorAt(given[i].key, "%s is over the profile's own limit of %s", key, events.Duration(limit))
	}
	*timer = limit
	return nil
}

func parseSpares(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > maxSpares {
		return 0, fmt.Errorf("%q is not a whole number from 0 to %d", text, maxSpares)
	}
	return n, nil
}

func parseCPU(text string) (int64, error) {
	milli := events.Resources{CPU: events.Cores(text)}.MilliCPU()
	if milli == 0 {
		return 0, fmt.Errorf("%q is not a number of cores such as 2, 0.5 or 500m", text)
	}
	return milli, nil
}

// gracePeriod is bounded, because a pod's own has to outlast it.
func gracePeriod(into *time.Duration) decoder {
	return scalar(into, func(text string) (time.Duration, error) {
		d, err := ParseDuration(text)
		if err == nil && d > wire.MaxGracePeriod {
			err = fmt.Errorf("must be at most %s", events.Duration(wire.MaxGracePeriod))
		}
		return d, err
	})
}

func harness(into **wire.Harness) decoder {
	return func(n *yaml.Node) error {
		h := &wire.Harness{}
		if err := decodeFields(n, fields{
			"kind":         choice(&h.Kind, wire.HarnessHTTP, wire.HarnessCommand),
			"command":      command(&h.Argv),
			"cwd":          text(&h.Dir),
			"port":         count(&h.Port, math.MaxUint16),
			"path":         text(&h.Path),
			"readyTimeout": deadline(&h.ReadyTimeout),
		}); err != nil {
			return err
		}
		switch {
		case h.Kind == "":
			return errors.New("the kind is missing: http or command")
		case h.Kind == wire.HarnessHTTP:
			h.Port, h.Path, h.ReadyTimeout = cmp.Or(h.Port, 4096), cmp.Or(h.Path, "/"), cmp.Or(h.ReadyTimeout, time.Minute)
			if h.Path[0] != '/' {
				return fmt.Errorf("the path %q must start with /", h.Path)
			}
		case len(h.Argv) == 0:
			return errors.New("the command is missing")
		case h.Port != 0 || h.Path != "" || h.ReadyTimeout != 0:
			return errors.New("port, path and readyTimeout are for the kind http")
		}
		*into = h
		return nil
	}
}

func servers(into *[]wire.Server) decoder {
	return func(n *yaml.Node) error {
		var named []entry
		if err := namedEntries(&named)(n); err != nil {
			return err
		}
		if len(named) > maxServers {
			return fmt.Errorf("there are %d, and the most is %d", len(named), maxServers)
		}
		*into = nil
		for _, e := range named {
			s := wire.Server{Name: e.key.Value}
			if err := decodeFields(e.value, fields{"command": command(&s.Argv), "cwd": text(&s.Dir)}); err != nil {
				return err
			}
			if len(s.Argv) == 0 {
				return errorAt(e.key, "server %q has no command", s.Name)
			}
			*into = append(*into, s)
		}
		return nil
	}
}

// command reads a line for sh -c, or a list of a program and its arguments.
func command(into *[]string) decoder {
	return func(n *yaml.Node) error {
		err := listOf(into, text)(n)
		if err == nil && n.Kind != yaml.SequenceNode {
			*into = events.Command{Line: (*into)[0]}.Args()
		}
		return err
	}
}

func tools(into *policy.Policy) decoder {
	// Each rule is checked as it is read, so that an error has its line.
	rule := func(r *policy.Rule) decoder {
		return func(n *yaml.Node) (err error) {
			*r = policy.Rule{}
			if n.Kind == yaml.MappingNode {
				err = decodeFields(n, fields{"allow": listOf(&r.Allow, text), "deny": listOf(&r.Deny, text)})
			} else {
				var verdict string
				err = choice(&verdict, "allow", "deny")(n)
				r.Off = verdict == "deny"
			}
			return cmp.Or(err, into.Validate())
		}
	}
	return func(n *yaml.Node) error {
		err := decodeFields(n, fields{
			"exec": rule(&into.Exec), "read": rule(&into.Read), "write": rule(&into.Write), "ports": rule(&into.Ports),
			"terminals": rule(&into.Terminals),
		})
		if !has(n, "terminals") {
			// A terminal runs any command.
			into.Terminals.Off = policy.Policy{Exec: into.Exec}.Restricts()
		}
		return err
	}
}

func types(into *map[string]bool) decoder {
	return func(n *yaml.Node) error {
		list, err := entries(n)
		*into = map[string]bool{}
		for _, e := range list {
			pattern := e.key.Value
			if pattern == "" || strings.Contains(strings.TrimSuffix(pattern, "*"), "*") || strings.HasPrefix(pattern, events.TypePrefix) {
				return errorAt(e.key, "%q is not a type outside %s, or the start of one followed by *", pattern, events.TypePrefix)
			}
			var meaning string
			if err := choice(&meaning, "turn", "activity")(e.value); err != nil {
				return errorAt(e.key, "%s: %v", pattern, err)
			}
			(*into)[pattern] = meaning == "turn"
		}
		return err
	}
}
