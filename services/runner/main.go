// Package runner is the daemon inside a sandbox. It journals work before starting it, runs
// commands, file operations and turns, and keeps what they produce until a worker has delivered it.
//
// It is copied into every sandbox and runs as long as that is awake, so it imports little.
package runner

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/identity"
)

const (
	binaryName      = "lullwake-runner"
	defaultRoot     = "/sandbox"
	defaultSocket   = "/lullwake/runner.sock"
	podUIDVariable  = "LULLWAKE_POD_UID"
	harnessVariable = "LULLWAKE_HARNESS"

	// socketPatience is how long attach waits for a runner that is starting.
	socketPatience = 8 * time.Second

	// anyNumber of operands leaves them for the subcommand to judge.
	anyNumber = -1
)

const usage = `Usage:
  lullwake-runner serve [--root DIR] [--workspace NAME] [--mounted NAME:PATH] [--socket PATH] [--pod-uid UID] [--abandon-after DURATION] [--harness LINE]
  lullwake-runner emit [--id ID] [--source SOURCE] [--subject SUBJECT] [--cause ID] [--text] TYPE [DATA | -]
  lullwake-runner emit (--after DURATION | --at TIME) [--name NAME] [TYPE [DATA | -]]
  lullwake-runner attach [--socket PATH]
  lullwake-runner sidecar [--socket PATH] [--token-file PATH]
  lullwake-runner sweep [--root DIR]
  lullwake-runner probe (--listen | ADDRESS...)
  lullwake-runner install [--users DIR] [--mkdir DIR] DIR
  lullwake-runner stay
`

// Main runs the runner with args, which leave out the program's name, and returns its exit code.
// It takes over the process's signals and children, so the process must do nothing else.
func Main(args []string) int {
	if len(args) == 0 {
		fmt.Fprint(os.Stderr, usage)
		return 2
	}
	flags := flag.NewFlagSet(binaryName+" "+args[0], flag.ContinueOnError)
	var (
		c        config
		run      func() error
		operands int
	)
	switch args[0] {
	case "serve":
		flags.StringVar(&c.root, "root", defaultRoot, "the `folder` that holds the workspace and the journal")
		flags.StringVar(&c.workspace, "workspace", workspaceFolder, "the `name` of the workspace in that folder")
		flags.Func("mounted", "`NAME:PATH` says that the pod mounts the workspace's folder NAME at PATH too", c.setMounted)
		flags.StringVar(&c.socket, "socket", defaultSocket, "the `path` to listen on; may be relative")
		flags.StringVar(&c.podUID, "pod-uid", os.Getenv(podUIDVariable), "refuse workers that look for a pod with another `UID` (default $"+podUIDVariable+")")
		flags.DurationVar(&c.abandonAfter, "abandon-after", 0, "outside a container: stop after this long with no worker, and when the root is deleted, and give the harness a port of its own")
		flags.StringVar(&c.harness, "harness", os.Getenv(harnessVariable), "a shell `line` that starts an HTTP harness at once (default $"+harnessVariable+")")
		c.prefix = os.Args[1:max(1, len(os.Args)-len(args))]
		run = func() error { return serve(c) }
	case "emit":
		var m emitter
		m.declare(flags)
		run, operands = func() error { return m.run(flags.Args()) }, anyNumber
	case "attach":
		flags.StringVar(&c.socket, "socket", defaultSocket, "the `path` that the runner listens on")
		run = func() error { return attach(c.socket) }
	case "sidecar":
		flags.StringVar(&c.socket, "socket", identity.SidecarSocket, "the `path` to listen on; the capability token is kept beside it")
		tokenFile := flags.String("token-file", identity.TokenFile, "the `path` of the pod's projected token")
		run = func() error { return serveSidecar(c.socket, *tokenFile) }
	case "sweep":
		flags.StringVar(&c.root, "root", defaultRoot, "the `folder` that the killed runner served")
		run = func() error { return sweep(c.root) }
	case "probe":
		listen := flags.Bool("listen", false, "print a port, and accept connections on it until standard input ends")
		run, operands = func() error { return probe(*listen, flags.Args()) }, anyNumber
	case "install":
		users := flags.String("users", "", "also write a passwd and a group file, which name this user, to the `folder`")
		folder := flags.String("mkdir", "", "also make a `folder` for a later container to mount, which the kubelet would make as root")
		run, operands = func() error { return install(flags.Arg(0), *users, *folder) }, 1
	case "stay":
		run = stay
	case "help", "-h", "--help":
		fmt.Print(usage)
		return 0
	default:
		fmt.Fprintf(os.Stderr, "%s: unknown command %q\n%s", binaryName, args[0], usage)
		return 2
	}
	if err := flags.Parse(args[1:]); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil || operands != anyNumber && flags.NArg() != operands {
		fmt.Fprint(os.Stderr, usage)
		return 2
	}
	if err := run(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", flags.Name(), err)
		return 1
	}
	if (args[0] == "serve" || args[0] == "stay") && os.Getpid() == 1 {
		// With 0, a pod that the kubelet evicts counts as Succeeded, and agent-sandbox never replaces it.
		return 128 + int(syscall.SIGTERM)
	}
	return 0
}

// attach joins standard input and output to the runner's socket until the runner hangs up.
func attach(socket string) error {
	address := &net.UnixAddr{Net: "unix", Name: socket}
	conn, err := net.DialUnix("unix", nil, address)
	for deadline := time.Now().Add(socketPatience); notListeningYet(err) && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
		conn, err = net.DialUnix("unix", nil, address)
	}
	if err != nil {
		return fmt.Errorf("the runner is not serving: %w", err)
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		_ = conn.CloseWrite()
	}()
	if _, err := io.Copy(os.Stdout, conn); !errors.Is(err, syscall.ECONNRESET) {
		return err
	}
	return nil
}

func notListeningYet(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.EAGAIN)
}
