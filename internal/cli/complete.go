package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/pkg/client"
)

const (
	completionTimeout = 2 * time.Second
	maxCompletions    = 200
)

func completeFlag[T ~string](cmd *cobra.Command, flag string, values ...T) {
	words := make([]string, len(values))
	for i, v := range values {
		words[i] = string(v)
	}
	// It fails only for a flag that does not exist.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

func (a *app) completeSession(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.sessionNames(cmd.Context(), prefix, ""), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeSessionThenFile(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 1 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return a.completeSession(cmd, args, prefix)
}

// completeLocation offers "SESSION:", and local files when no session matches.
func (a *app) completeLocation(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if names := a.sessionNames(cmd.Context(), prefix, ":"); len(names) > 0 {
		return names, cobra.ShellCompDirectiveNoSpace
	}
	return nil, cobra.ShellCompDirectiveDefault
}

// sessionNames returns what it can find quickly: a shell has nowhere to show an error.
func (a *app) sessionNames(ctx context.Context, prefix, suffix string) []string {
	c, err := a.connect(a.tenantName())
	if err != nil {
		return nil
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	var names []string
	for status, err := range c.List(ctx, client.Filter{Prefix: prefix, PageSize: maxCompletions + 1}) {
		if err != nil || len(names) == maxCompletions {
			break
		}
		names = append(names, cobra.CompletionWithDesc(status.Session+suffix, printable(string(status.State))))
	}
	return names
}
