package release

import (
	"fmt"
	"slices"
	"strings"
)

// Platform is a system and a processor, by Go's names.
type Platform struct{ OS, Arch string }

func (p Platform) String() string { return p.OS + "/" + p.Arch }

// The platforms that a release covers.
var (
	ImagePlatforms   = []Platform{{"linux", "amd64"}, {"linux", "arm64"}}
	ArchivePlatforms = []Platform{{"darwin", "amd64"}, {"darwin", "arm64"}, {"linux", "amd64"}, {"linux", "arm64"}}
)

// Pick returns those of all that a list such as "linux/amd64,linux/arm64" names.
// An empty list names every one.
func Pick(all []Platform, list string) ([]Platform, error) {
	if list == "" {
		return all, nil
	}
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.ContainsFunc(all, func(p Platform) bool { return p.String() == name }) {
			return nil, fmt.Errorf("the platform %q is not one of %v", name, all)
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(p Platform) bool { return !slices.Contains(names, p.String()) }), nil
}
