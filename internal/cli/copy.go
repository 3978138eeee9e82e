package cli

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/pkg/events"
)

const reasonIsDirectory = "is_directory"

// A location is a path in a session or, when session is empty, on this machine.
type location struct{ session, path string }

func parseLocation(arg string) location {
	name, remote, ok := strings.Cut(arg, ":")
	if !ok || (events.Address{Tenant: "any", Session: name}).Validate() != nil {
		return location{path: arg}
	}
	switch remote {
	case "":
		remote = "."
	case "~", "~/":
		remote = "~/." // So that a copy of it is not named ~.
	}
	return location{session: name, path: filename.FromUser(remote)}
}

// copied is what cp prints as JSON. For a folder, Bytes is the size of its archive.
type copied struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
}

func (a *app) copyCommand() *cobra.Command {
	var queue *bool
	cmd := &cobra.Command{
		Use:   "cp SOURCE DESTINATION",
		Short: "Copy a file or folder to or from a session",
		Long: `Copy a file or folder to or from a session, keeping modes, empty folders and symlinks.

One side is SESSION:PATH, relative to the workspace. The other is a local path, or - for
standard input or output. If the destination is a folder the copy goes inside it; FOLDER/.
copies what is in a folder. Start a local path with ./ if it has a colon.`,
		Example: `  lullwake cp ./project demo:
  lullwake cp demo:project/report.pdf .`,
		ValidArgsFunction: a.completeLocation,
		Args: cobra.MatchAll(takes(2, 2), func(_ *cobra.Command, args []string) error {
			switch from, to := parseLocation(args[0]), parseLocation(args[1]); {
			case (from.session == "") == (to.session == ""):
				return errors.New("exactly one of the two paths must be SESSION:PATH")
			case from.path == "" || to.path == "":
				return errors.New("the local path is empty")
			case to == location{path: "-"} && a.format == formatJSON:
				return errors.New("-o json and the file cannot both go to standard output")
			}
			return nil
		}),
		RunE: func(cmd *cobra.Command, args []string) error {
			from, to := parseLocation(args[0]), parseLocation(args[1])
			name, transfer := to.session, a.upload
			if name == "" {
				name, transfer = from.session, a.download
			}
			return a.withSession(func(ctx context.Context, s session, _ []string) error {
				defer a.explainWaiting(ctx, s)()
				s.queue = queue
				done, err := transfer(ctx, s, from.path, to.path)
				if err != nil || a.format != formatJSON {
					return err
				}
				return a.printJSON(done)
			})(cmd, []string{name})
		},
	}
	noQueueFlag(cmd, &queue)
	cmd.Flags().BoolP("recursive", "r", false, "accepted out of habit: folders are always copied whole")
	cmd.Flags().Lookup("recursive").Hidden = true
	return cmd
}

// nameInFolder is the name that a copy of from gets inside a folder. It comes from the user's
// argument, never from the sandbox, and "." means the folder itself.
func nameInFolder(from string) string {
	if name := path.Base(from); name != ".." && name != "/" {
		return name
	}
	return "."
}
