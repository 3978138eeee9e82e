package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/pkg/client"
)

func (a *app) sendCommand() *cobra.Command {
	var wait, dryRun bool
	cmd := &cobra.Command{
		Use:   "send SESSION [FILE|-]",
		Short: "Send CloudEvents to a session",
		Long: `Send CloudEvents to a session, from a file or standard input: one event, an array, or
one after another as in JSON Lines.

A missing id, source or specversion is filled in. Nothing is sent unless every event is valid.
The input is UTF-8, or UTF-16 with a byte-order mark, of up to 256 MiB.`,
		Example:           `  echo '{"type":"dev.lullwake.exec","data":{"command":"make"}}' | lullwake send demo --wait`,
		Args:              takes(1, 2),
		ValidArgsFunction: a.completeSessionThenFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			batch, err := a.readBatch(args[1:], freshName)
			if err != nil {
				return err
			}
			if dryRun {
				return a.printBatch(batch)
			}
			return a.withSession(func(ctx context.Context, s session, _ []string) error {
				return a.send(ctx, s, batch, wait)
			})(cmd, args)
		},
	}
	cmd.Flags().BoolVarP(&wait, "wait", "w", false, "wait for the results, and fail unless all are ok")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check the events and print them as they would be sent")
	cmd.MarkFlagsMutuallyExclusive("wait", "dry-run")
	return cmd
}

func (a *app) readBatch(file []string, defaults func() (source, id string)) ([]lineEvent, error) {
	name := "standard input"
	var in io.Reader
	if len(file) > 0 && file[0] != "-" {
		f, err := os.Open(file[0])
		if err != nil {
			return nil, err
		}
		defer f.Close()
		name, in = file[0], f
	} else {
		in = a.stdinFor("events")
	}
	batch, err := readEvents(in, defaults)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; nothing was sent", name, err)
	}
	return batch, nil
}

func (a *app) printBatch(batch []lineEvent) error {
	for _, e := range batch {
		if err := a.printJSON(e.encoded); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) send(ctx context.Context, s session, batch []lineEvent, wait bool) error {
	for _, e := range batch {
		if limit := s.client.MaxEventSize(); int64(len(e.encoded)) > limit {
			return fmt.Errorf("line %d: %w: it has %d bytes and the server takes %d; nothing was sent", e.line, client.ErrTooLarge, len(e.encoded), limit)
		}
	}
	defer a.explainWaiting(ctx, s)()
	var sent []*client.Work
	for i, e := range batch {
		work, err := s.Send(ctx, e.event)
		if err != nil {
			a.notef("stopped at line %d, having sent %d of %d events", e.line, i, len(batch))
			return err
		}
		if wait {
			sent = append(sent, work)
			continue
		}
		work.Close()
		if err := a.show(s.report(work, nil), printable(work.ID())); err != nil {
			return err
		}
	}
	failed := 0
	for _, work := range sent {
		result, err := work.Wait(ctx)
		if err == nil {
			err = a.show(s.report(work, &result.Result), printable(work.ID())+"  "+summary(result.Result))
		}
		if err != nil {
			return err
		}
		if result.Err() != nil {
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d results are not ok", failed, len(sent))
	}
	return nil
}
