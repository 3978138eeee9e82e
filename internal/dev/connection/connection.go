// Package connection is the file through which a running lullwake dev tells clients how to reach it.
package connection

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lullwake/lullwake/internal/jsonfile"
)

// FileName is the name of the file in dev's folder.
const FileName = "connection.json"

// DirVariable names the environment variable that moves the default folder.
const DirVariable = "LULLWAKE_DIR"

// Info is the content of the file. It holds credentials.
type Info struct {
	NATSURL string `json:"natsUrl"`
	HTTPURL string `json:"httpUrl"`
	Token   string `json:"token"`
	// E2B has the environment variables that point an SDK of E2B's here.
	E2B map[string]string `json:"e2b,omitempty"`

	// The rest tells lullwake doctor what the services were given. The paths are absolute.
	TemporalAddress string `json:"temporalAddress,omitempty"`
	Provider        string `json:"provider,omitempty"`
	ConfigFile      string `json:"configFile,omitempty"`
	Kubeconfig      string `json:"kubeconfig,omitempty"`
}

// DefaultDir returns $LULLWAKE_DIR, or else .lullwake in the user's home.
func DefaultDir() (string, error) {
	if dir := os.Getenv(DirVariable); dir != "" {
		return dir, nil
	}
	return HomeDir()
}

// HomeDir returns the folder that is used when nothing names another.
func HomeDir() (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find the folder of lullwake dev: %w; set %s", err, DirVariable)
	}
	return filepath.Join(home, ".lullwake"), nil
}

// Read returns how to reach the dev that uses dir. The error wraps [fs.ErrNotExist] if there
// is no file. One that was killed leaves its file behind, so a connection may still fail.
func Read(dir string) (Info, error) {
	path := filepath.Join(dir, FileName)
	var info Info
	if err := jsonfile.Read(path, &info); err != nil {
		return Info{}, err
	}
	if info.NATSURL == "" {
		return Info{}, fmt.Errorf("read %s: it has no natsUrl", path)
	}
	return info, nil
}

// Write makes the file appear whole, readable by its owner alone.
func Write(dir string, info Info) error {
	return jsonfile.Write(filepath.Join(dir, FileName), info)
}

// Remove deletes the file if it is there.
func Remove(dir string) error {
	if err := os.Remove(filepath.Join(dir, FileName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
