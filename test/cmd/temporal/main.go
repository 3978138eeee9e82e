// Command temporal builds the pinned Temporal server if it is not in the user's cache,
// so that no test has to wait for that.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/lullwake/lullwake/internal/dev/temporal"
)

func main() {
	if _, err := temporal.Pinned(context.Background(), os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
