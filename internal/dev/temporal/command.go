package temporal

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/lullwake/lullwake/internal/jsonfile"
)

// The places of the ports in the block. The CLI picks its internal ports itself.
const (
	frontendPort = 0
	uiPort       = 8
)

// databaseFile is named relative to the working folder, because Temporal pastes it into a URL.
const databaseFile = "temporal.db"

// dynamicConfig trades the defaults of a large cluster for latency on one machine.
var dynamicConfig = map[string]any{
	"history.transferProcessorMaxPollRPS":  2000,
	"history.timerProcessorMaxPollRPS":     2000,
	"history.timerProcessorMaxTimeShift":   "100ms",
	"matching.numTaskqueueReadPartitions":  1,
	"matching.numTaskqueueWritePartitions": 1,
	// Otherwise new search attributes are refused for the first two seconds.
	"system.forceSearchAttributesCacheRefreshOnRead": true,
}

type object = map[string]any

func (s *Server) cliCommand() (*exec.Cmd, error) {
	args := []string{
		"server", "start-dev", "--disable-config-file", "--disable-config-env",
		"--ip", "127.0.0.1",
		"--port", strconv.Itoa(s.ports.Port(frontendPort)),
		"--ui-port", strconv.Itoa(s.ports.Port(uiPort)),
		"--db-filename", databaseFile,
		"--sqlite-pragma", "journal_mode=wal",
		"--sqlite-pragma", "synchronous=" + s.synchronous(),
	}
	for key, value := range dynamicConfig {
		encoded, _ := json.Marshal(value) // Numbers, strings and booleans always encode.
		args = append(args, "--dynamic-config-value", fmt.Sprintf("%s=%s", key, encoded))
	}
	return exec.Command(s.program, args...), nil
}

// pinnedCommand writes the server's two files as JSON, which it reads as YAML.
func (s *Server) pinnedCommand() (*exec.Cmd, error) {
	dynamic := object{}
	for key, value := range dynamicConfig {
		dynamic[key] = []object{{"value": value}}
	}
	services := object{}
	for i, name := range []string{"frontend", "history", "matching", "worker"} {
		services[name] = object{"rpc": object{
			"grpcPort":        s.ports.Port(frontendPort + 2*i),
			"membershipPort":  s.ports.Port(frontendPort + 2*i + 1),
			"bindOnLocalHost": true,
		}}
	}
	static := object{
		"log":      object{"stdout": true, "level": "warn"},
		"global":   object{"membership": object{"broadcastAddress": "127.0.0.1", "maxJoinDuration": "30s"}},
		"services": services,
		"persistence": object{
			"defaultStore":     "sqlite",
			"visibilityStore":  "sqlite",
			"numHistoryShards": 1,
			"datastores": object{"sqlite": object{"sql": object{
				"pluginName":        "sqlite",
				"databaseName":      databaseFile,
				"connectAddr":       "localhost",
				"connectProtocol":   "tcp",
				"connectAttributes": object{"setup": "true", "journal_mode": "wal", "synchronous": s.synchronous()},
			}}},
		},
		"clusterMetadata": object{
			"failoverVersionIncrement": 10,
			"masterClusterName":        "active",
			"currentClusterName":       "active",
			"clusterInformation": object{"active": object{
				"enabled": true, "initialFailoverVersion": 1, "rpcAddress": s.Address(),
			}},
		},
		"dynamicConfigClient": object{"filepath": "dynamic.yaml", "pollInterval": "1h"},
	}
	for name, content := range map[string]object{"dynamic.yaml": dynamic, "server.yaml": static} {
		if err := jsonfile.Write(filepath.Join(s.config.Dir, name), content); err != nil {
			return nil, err
		}
	}
	return exec.Command(s.program, "--config-file", "server.yaml", "--allow-no-auth", "start"), nil
}

func (s *Server) synchronous() string {
	if s.config.NoSync {
		return "off"
	}
	return "full"
}
