package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/textfile"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// maxPrompt is the most that any NATS server takes in a message.
const maxPrompt = 64 << 20

func (a *app) promptCommand() *cobra.Command {
	var o workOptions
	var isJSON, quiet bool
	cmd := &cobra.Command{
		Use:   "prompt SESSION [TEXT|-]",
		Short: "Give a session's agent a turn, and print its reply",
		Long: `Give a session's agent a turn, opening or waking the session if need be.

Without TEXT, standard input is read to its end. The agent's events go to standard error as they
come, and its output and reply to standard output. Ctrl-C cancels the turn; a second one stops
waiting. The exit codes are those of exec.`,
		Example: `  lullwake prompt demo 'fix the failing test'
  git diff | lullwake prompt demo
  lullwake prompt demo --json '{"task":"review","pr":42}'`,
		Annotations: map[string]string{passesExitCode: "yes"},
		Args:        takesText("the prompt"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.connectSession(a.tenantName(), args[0])
			if err != nil {
				return err
			}
			defer s.client.Close()
			text, err := a.readText("the prompt", args[1:])
			if err != nil {
				return err
			}
			data, err := promptData(text, isJSON)
			if err != nil {
				return err
			}
			o.agentEvents = a.format == formatText && !quiet
			return a.run(cmd.Context(), s, &events.Prompt{Data: data}, o)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&isJSON, "json", false, "send the text as the JSON that it holds, not as a string")
	flags.BoolVarP(&quiet, "quiet", "q", false, "do not show the agent's events")
	flags.BoolVarP(&o.background, "background", "d", false, "print the id and return; see 'lullwake attach'")
	flags.StringVar(&o.id, "id", "", "name the turn; sent again, it is not run again (default a new id)")
	flags.StringVar(&o.profile, "profile", "", "`name` of the profile, if this opens the session")
	return cmd
}

func (a *app) readText(what string, args []string) ([]byte, error) {
	if len(args) > 0 && args[0] != "-" {
		return []byte(args[0]), nil
	}
	text, err := io.ReadAll(io.LimitReader(textfile.Reader(a.stdinFor(what)), maxPrompt+1))
	if err != nil {
		return nil, fmt.Errorf("read standard input: %w", err)
	}
	if len(text) > maxPrompt {
		return nil, fmt.Errorf("%w: %s is over %d bytes", client.ErrTooLarge, what, maxPrompt)
	}
	return text, nil
}

// promptData returns text as a JSON string or, if it is JSON already, as it is.
func promptData(text []byte, isJSON bool) (json.RawMessage, error) {
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		return nil, errors.New("the prompt is empty")
	case !utf8.Valid(text):
		return nil, errors.New("the prompt is not valid UTF-8; put such data in the workspace with 'lullwake cp'")
	case !isJSON:
		return json.Marshal(string(text))
	}
	var data json.RawMessage
	if err := json.Unmarshal(text, &data); err != nil {
		return nil, fmt.Errorf("the prompt is not JSON: %w", err)
	}
	return data, nil
}

func (a *app) showAgentEvent(e event.Event) error {
	fmt.Fprintln(a.stderr, agentLine(e))
	return nil
}

// printReply ends the reply with a line break. A terminal gets no other control character.
func (a *app) printReply(reply string) error {
	if reply == "" {
		return nil
	}
	if isTerminal(a.stdout) {
		reply = printableLines(reply)
	}
	_, err := fmt.Fprintln(a.stdout, strings.TrimSuffix(reply, "\n"))
	return err
}
