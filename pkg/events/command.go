package events

import (
	"errors"
	"fmt"
	"strings"
)

// Args returns the argument vector that runs the command.
func (c Command) Args() []string {
	if len(c.Argv) > 0 {
		return c.Argv
	}
	return []string{"sh", "-c", c.Line}
}

// MarshalJSON writes a string or an array.
func (c Command) MarshalJSON() ([]byte, error) {
	if len(c.Argv) > 0 {
		return Marshal(c.Argv)
	}
	return Marshal(c.Line)
}

// UnmarshalJSON reads a string or an array of strings.
func (c *Command) UnmarshalJSON(b []byte) error { return unmarshal(c, b, "command", readCommand) }

func readCommand(v value) (Command, error) {
	if v.kind() == jsonString {
		return Command{Line: v.text()}, nil
	}
	if v.kind() != jsonArray {
		return Command{}, fmt.Errorf("must be a string or an array of strings, not %s", v.kind())
	}
	var c Command
	for arg := range v.elements() {
		if err := arg.expect(jsonString); err != nil {
			return Command{}, fmt.Errorf("item %d %w", len(c.Argv), err)
		}
		c.Argv = append(c.Argv, arg.text())
	}
	return c, nil
}

func (c Command) validate() error {
	switch {
	case len(c.Argv) == 0 && c.Line == "":
		return errors.New("command must not be empty")
	case len(c.Argv) == 0:
		return checkOSText("command", c.Line)
	case c.Line != "":
		return errors.New("command must be a line or an argument vector, not both")
	case c.Argv[0] == "":
		return errors.New("command must start with the name of a program")
	}
	return checkOSText("command", strings.Join(c.Argv, " "))
}
