package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) replayCommand() *cobra.Command {
	var to events.Address
	var file string
	var sequences []uint64
	cmd := &cobra.Command{
		Use:   "replay SEQUENCE...",
		Short: "Send dead letters again, corrected, and wait for their results",
		Long: `Send dead letters again, one after another, and wait for their results.

A letter with a faulty event needs --file, and one whose subject named no session needs --to.
The event keeps the letter's source and id where those are usable, so it does not run twice,
even if its producer has sent it again. A letter is removed once its event has a result other
than a rejection, and is otherwise kept. A replay that was cut short is safe to repeat.`,
		Example: `  lullwake dead show 7 --raw > event.json   # then correct it
  lullwake dead replay 7 --file event.json
  lullwake dead replay 8 9 --to acme/build-42`,
		Args: cobra.MatchAll(takes(1, -1), sequencesInto(&sequences), func(_ *cobra.Command, args []string) error {
			if file != "" && len(args) > 1 {
				return errors.New("--file corrects one letter, so give one sequence")
			}
			return nil
		}),
		RunE: a.withLetters(func(ctx context.Context, letters *store.Letters) (failed error) {
			for _, sequence := range sequences {
				err := a.replay(ctx, letters, sequence, to, file)
				if errors.Is(err, context.Canceled) {
					return err
				}
				if err != nil {
					a.notef("letter %d: %s", sequence, explain(err))
					failed = exitCode(exitError)
				}
			}
			return failed
		}),
	}
	cmd.Flags().StringVarP(&file, "file", "f", "", "a `file` with the corrected event, as for send; - is standard input")
	cmd.Flags().Func("to", "the `TENANT/SESSION` for a letter whose subject named none", func(text string) error {
		var ok bool
		if to.Tenant, to.Session, ok = strings.Cut(text, "/"); !ok {
			return errors.New("it must be TENANT/SESSION")
		}
		return to.Validate()
	})
	return cmd
}

func (a *app) replay(ctx context.Context, letters *store.Letters, sequence uint64, to events.Address, file string) error {
	letter, err := letters.Get(ctx, sequence)
	if err != nil {
		return err
	}
	address, err := destination(letter, to)
	if err != nil {
		return err
	}
	e, err := a.eventFor(letter, file)
	if err != nil {
		return err
	}
	s, err := a.connectSession(address.Tenant, address.Session)
	if err != nil {
		return err
	}
	defer s.client.Close()
	defer a.explainWaiting(ctx, s)()

	first, err := letters.Bind(ctx, letter, store.Work{Address: address, Source: e.Source(), ID: e.ID()})
	if err != nil {
		return err
	}
	work, err := s.Send(ctx, e)
	if err != nil {
		return err
	}
	result, err := work.Wait(ctx)
	if err != nil {
		return err
	}
	if result.Outcome == events.OutcomeRejected {
		// After an earlier attempt, a rejection does not show that nothing ran.
		if first {
			err = letters.Unbind(ctx, letter)
		}
		return cmp.Or(err, fmt.Errorf("%s; the letter is kept", summary(result.Result)))
	}
	replayed := struct {
		Sequence uint64 `json:"sequence"`
		Tenant   string `json:"tenant"`
		report
	}{sequence, address.Tenant, s.report(work, &result.Result)}
	if err := a.show(replayed, fmt.Sprintf("%d  %s  %s  %s", sequence, address, printable(e.ID()), summary(result.Result))); err != nil {
		return err
	}
	return letters.Remove(ctx, letter)
}

func destination(letter *store.Letter, to events.Address) (events.Address, error) {
	var none events.Address
	address := cmp.Or(letter.Address, to)
	switch {
	case address == none:
		return none, fmt.Errorf("its subject %q names no session\nName one with --to TENANT/SESSION.", letter.Subject)
	case to != none && to != address:
		return none, fmt.Errorf("it was sent to %s, and can go nowhere else\nLeave out --to.", address)
	}
	return address, nil
}

// eventFor returns the letter's own event, or the correction in file.
func (a *app) eventFor(letter *store.Letter, file string) (event.Event, error) {
	if file == "" {
		e, err := events.Decode(letter.Header, letter.Data)
		if err != nil {
			err = fmt.Errorf("it is not an event: %w\nSave it with 'lullwake dead show %d --raw', correct it, and give that with --file.", err, letter.Sequence)
		}
		return e, err
	}
	ownSource, ownID := usableAttribute(letter, "source"), usableAttribute(letter, "id")
	batch, err := a.readBatch([]string{file}, func() (string, string) {
		return cmp.Or(ownSource, source), cmp.Or(ownID, letter.Name())
	})
	if err != nil {
		return event.Event{}, err
	}
	e := batch[0].event
	switch {
	case len(batch) > 1:
		err = fmt.Errorf("--file has %d events, and a letter becomes one", len(batch))
	case ownSource != "" && e.Source() != ownSource:
		err = fmt.Errorf("the correction must keep the source %q, or it could run twice", ownSource)
	case ownID != "" && e.ID() != ownID:
		err = fmt.Errorf("the correction must keep the id %q, or it could run twice", ownID)
	}
	return e, err
}

// usableAttribute returns a letter's source or id if a valid event could have it, and otherwise "".
func usableAttribute(letter *store.Letter, name string) string {
	probe := map[string][]string{"ce-specversion": {"1.0"}, "ce-type": {"probe"}, "ce-source": {"probe"}, "ce-id": {"probe"}}
	key := "ce-" + name
	probe[key] = nil
	binary := false
	for header, values := range letter.Header {
		binary = binary || strings.EqualFold(header, "ce-specversion")
		if strings.EqualFold(header, key) {
			probe[key] = append(probe[key], values...)
		}
	}
	// In binary mode the body is the data, and an id in it is not the event's.
	var members map[string]any
	if probe[key] == nil && !binary && json.Unmarshal(letter.Data, &members) == nil {
		value, _ := members[name].(string)
		probe[key] = []string{url.PathEscape(value)}
	}
	e, err := events.Decode(probe, nil)
	switch {
	case err != nil:
		return ""
	case name == "id":
		return e.ID()
	}
	return e.Source()
}
