// Command demo takes a session through its life on a temporary lullwake dev, with the real CLI,
// and fails if any step does. Its argument is the path of lullwake.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/dev/child"
)

const (
	session     = "demo"
	idleTimeout = "2s"
	// storyTimeout starts once dev is ready, since dev may first have to build Temporal.
	storyTimeout = 2 * time.Minute
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo PATH-OF-LULLWAKE")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
	fmt.Println("\nThat is a session's whole life. For one of your own, start with: bin/lullwake dev")
}

func run(lullwake string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "lullwake-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	d := demo{lullwake: lullwake, dir: dir}

	fmt.Println("1. Start Lullwake in a temporary folder.")
	fmt.Println("\n$ lullwake dev --idle-timeout", idleTimeout)
	cmd := d.command(context.Background(), "dev", "--idle-timeout", idleTimeout, "--nats-port=0", "--http-port=0")
	greeting, printed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer greeting.Close()
	cmd.Stdout = printed
	dev, err := child.Start(cmd)
	_ = printed.Close()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Stop(time.Minute)) }()
	defer context.AfterFunc(ctx, func() { _ = dev.Signal(syscall.SIGTERM) })()
	if err := showUntilReady(greeting); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, storyTimeout)
	defer cancel()
	return d.story(ctx)
}

// showUntilReady copies what dev prints, up to the hint that ends its greeting.
func showUntilReady(output io.Reader) error {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "Try: ") {
			return nil
		}
		fmt.Println(lines.Text())
	}
	return errors.New("lullwake dev did not start")
}
