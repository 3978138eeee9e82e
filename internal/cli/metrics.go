package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/store/budget"
)

func (a *app) metricsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "metrics SESSION",
		Short: "Show the CPU, memory and disk that a session's sandbox has used",
		Long: `Show what a session's sandbox has used over the last hour of its present pod, oldest first.

It neither wakes the session nor keeps it awake. A local sandbox is measured from the first time that you ask.`,
		Args: takes(1, 1),
		RunE: a.withSession(func(ctx context.Context, s session, _ []string) error {
			samples, err := s.Metrics(ctx)
			if err != nil {
				return err
			}
			rows := []string{"TIME\tCORES\tMEMORY\tDISK"}
			for _, m := range samples {
				rows = append(rows, fmt.Sprintf("%s\t%.2f of %g\t%s of %s\t%s of %s", m.Time.Local().Format(time.TimeOnly), m.CPUUsed, m.CPUTotal,
					budget.FormatSize(m.MemoryUsed), budget.FormatSize(m.MemoryTotal), budget.FormatSize(m.DiskUsed), budget.FormatSize(m.DiskTotal)))
			}
			return a.show(samples, table(3, rows))
		}),
	}
}
