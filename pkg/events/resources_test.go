package events

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAmountsOfResources(t *testing.T) {
	for cpu, want := range map[Cores]int64{
		"2": 2000, "0.5": 500, "500m": 500, "1.001": 1001, "0.001": 1,
		"": 0, "0": 0, "0.000": 0, "0m": 0, "0.0005": 0, "1.5m": 0, "-1": 0, "2 cores": 0,
	} {
		assert.Equal(t, want, Resources{CPU: cpu}.MilliCPU(), "%q", cpu)
	}
	for memory, want := range map[string]int64{
		"512Mi": 512 << 20, "1.5Gi": 3 << 29, "2G": 2e9, "999999Ti": 999999 << 40,
		"": 0, "512": 0, "512m": 0, "0Gi": 0,
	} {
		assert.Equal(t, want, Resources{Memory: memory}.MemoryBytes(), "%q", memory)
	}
}
