// Command lullwake is the command-line client, and with "dev" a whole Lullwake on one machine.
package main

import (
	"os"

	"github.com/lullwake/lullwake/internal/cli"
	"github.com/lullwake/lullwake/internal/heap"
	"github.com/lullwake/lullwake/services/runner"
)

func main() {
	args := os.Args[1:]
	// dev starts this program again as each local sandbox's runner, so one binary is enough.
	if len(args) > 0 && args[0] == "runner" {
		os.Exit(runner.Main(args[1:]))
	}
	heap.Relax()
	os.Exit(cli.Main(args))
}
