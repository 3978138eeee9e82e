package interpreter

import (
	_ "embed"
	"encoding/json"
	"syscall"
)

//go:embed kernel.py
var kernelSource string

// Python is ipykernel, under kernel.py.
type Python struct{}

// Program passes the source in a variable, which needs no room on the volume and stays out of ps.
func (Python) Program() (argv []string, env map[string]string) {
	// The workspace is off the path until the kernel has started, which a user's random.py would prevent.
	const start = `import os, sys; sys.path = [p for p in sys.path if p]; exec(compile(os.environ.pop("LULLWAKE_KERNEL"), "<lullwake>", "exec"))`
	return []string{"python3", "-c", start}, map[string]string{"LULLWAKE_KERNEL": kernelSource}
}

func (Python) opening() string      { return "" }
func (Python) askDone(int64) string { return "" }

// request has the folder in base64, as its name need not be UTF-8.
func (Python) request(r Request) string {
	line, _ := json.Marshal(map[string]any{"code": r.Code, "cwd": []byte(r.Dir), "env": r.Env, "runEnv": r.RunEnv, "values": r.Values}) // Text always encodes.
	return string(line) + "\n"
}

func (Python) interrupt(pid int) { _ = syscall.Kill(-pid, syscall.SIGINT) }
