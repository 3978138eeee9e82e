package events

import "time"

// Sample is what a sandbox was using at one time, as its runner read it.
type Sample struct {
	Time time.Time `json:"time"`
	// CPUUsed is the mean number of cores at work since the sample before, out of CPUTotal.
	CPUUsed  float64 `json:"cpuUsed"`
	CPUTotal float64 `json:"cpuTotal"`
	// The rest are bytes. MemoryUsed leaves out MemoryCache, which holds files. A total is the
	// sandbox's limit, or else its machine's.
	MemoryUsed  int64 `json:"memoryUsed"`
	MemoryCache int64 `json:"memoryCache"`
	MemoryTotal int64 `json:"memoryTotal"`
	// DiskUsed and DiskTotal are those of the file system that the workspace is on.
	DiskUsed  int64 `json:"diskUsed"`
	DiskTotal int64 `json:"diskTotal"`
}
