// Package s3 runs a real S3 server on loopback: Garage, which it installs from conda-forge.
package s3

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/internal/garage"
	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// Region is the one that the server signs for.
const Region = "us-east-1"

const config = `metadata_dir = "meta"
data_dir = "data"
db_engine = "lmdb"
replication_factor = 1
compression_level = "none"
block_size = "4M"
rpc_bind_addr = %[2]q
rpc_public_addr = %[2]q
rpc_secret = %[4]q
[s3_api]
s3_region = %[5]q
api_bind_addr = %[1]q
[admin]
api_bind_addr = %[3]q
admin_token = %[4]q
`

// Server has one bucket and one key. It keeps its address and its data when it is started again.
type Server struct {
	// Address is host:port, for plain HTTP.
	Address               string
	Bucket, KeyID, Secret string

	program, dir string
	ports        *ports.Block
}

// Open prepares a server that keeps its data and its log in dir.
func Open(ctx context.Context, dir string) (_ *Server, err error) {
	s := &Server{Bucket: garage.Bucket, KeyID: garage.KeyID, Secret: garage.NewSecret(), dir: dir}
	if s.program, err = cluster.Garage(ctx); err != nil {
		return nil, err
	}
	if s.ports, err = ports.Reserve(0); err != nil {
		return nil, err
	}
	s.Address = s.address(0)
	text := fmt.Appendf(nil, config, s.Address, s.address(1), s.address(2), s.Secret, Region)
	return s, errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "garage.toml"), text, 0o600))
}

func (s *Server) address(i int) string { return ports.Address(s.ports.Port(i)) }

// URL is a --snapshot-url for a folder of the bucket.
func (s *Server) URL(prefix string) string {
	return fmt.Sprintf("s3://%s/%s?endpoint=http://%s&region=%s", s.Bucket, prefix, s.Address, Region)
}

// Env gives a program the key.
func (s *Server) Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + s.KeyID, "AWS_SECRET_ACCESS_KEY=" + s.Secret}
}

// LogPath is the file that the server logs to.
func (s *Server) LogPath() string { return filepath.Join(s.dir, "garage.log") }

// Start returns once the bucket can be used.
func (s *Server) Start(ctx context.Context) (*child.Process, error) {
	log, err := os.OpenFile(s.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(s.program, "--config", "garage.toml", "server")
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = s.dir, log, log, []string{"RUST_LOG=warn"}
	running, err := child.Start(cmd)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for range retry.Tries(ctx, retry.Doubling(10*time.Millisecond, 200*time.Millisecond)) {
		if err = (garage.Admin{Address: s.address(2), Secret: s.Secret}).Prepare(ctx); err == nil {
			return running, nil
		}
	}
	running.Kill()
	return nil, fmt.Errorf("Garage did not get ready; see %s: %w", s.LogPath(), err)
}

// Close gives up the ports.
func (s *Server) Close() error { return s.ports.Close() }
