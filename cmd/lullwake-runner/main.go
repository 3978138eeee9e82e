// Command lullwake-runner runs inside a sandbox and does its session's work.
package main

import (
	"os"

	"github.com/lullwake/lullwake/services/runner"
)

func main() { os.Exit(runner.Main(os.Args[1:])) }
