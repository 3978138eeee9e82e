package events

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// This file checks the parts of a session.open that end up in Kubernetes objects.

var (
	kubernetesName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	className      = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)
	quantity       = regexp.MustCompile(`^[1-9][0-9]{0,17}(\.[0-9]{1,3})?([kMGTP]|[KMGTP]i)?$`)
	accessModes    = []string{"ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany"}
)

const kubernetesNameRule = "up to 63 of a-z, 0-9 and inner dashes"

func checkContainerEnv(variables []ContainerVariable) error {
	if len(variables) > MaxEnv {
		return overLimit("containerEnv has %d variables, over the limit of %d", len(variables), MaxEnv)
	}
	size := 0
	for i, v := range variables {
		if err := checkEnv(map[string]string{v.Name: v.Value}); err != nil {
			return fmt.Errorf("containerEnv[%d]: %w", i, err)
		}
		if v.ContainerName != "" && !kubernetesName.MatchString(v.ContainerName) {
			return fmt.Errorf("containerEnv[%d].containerName must be %s, not %s", i, kubernetesNameRule, quote(v.ContainerName))
		}
		size += len(v.Name) + len(v.Value)
	}
	if size > MaxEnvSize {
		return overLimit("containerEnv has %d bytes, over the limit of %d", size, MaxEnvSize)
	}
	return nil
}

func checkVolumes(volumes []Volume) error {
	if len(volumes) > maxVolumes {
		return overLimit("volumes has %d entries, over the limit of %d", len(volumes), maxVolumes)
	}
	for i, v := range volumes {
		switch {
		case !kubernetesName.MatchString(v.Name):
			return fmt.Errorf("volumes[%d].name must be %s, not %s", i, kubernetesNameRule, quote(v.Name))
		case slices.ContainsFunc(volumes[:i], func(earlier Volume) bool { return earlier.Name == v.Name }):
			return fmt.Errorf("volumes has the name %s twice", quote(v.Name))
		case !quantity.MatchString(v.Size):
			return fmt.Errorf("volumes[%d].size must be a size such as 500Mi or 10Gi, not %s", i, quote(v.Size))
		case v.StorageClass != "" && !className.MatchString(v.StorageClass):
			return fmt.Errorf("volumes[%d].storageClass %s is not a Kubernetes name", i, quote(v.StorageClass))
		case v.AccessMode != "" && !slices.Contains(accessModes, v.AccessMode):
			return fmt.Errorf("volumes[%d].accessMode must be one of %s, not %s", i, strings.Join(accessModes, ", "), quote(v.AccessMode))
		}
	}
	return nil
}
