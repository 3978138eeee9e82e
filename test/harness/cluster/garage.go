package cluster

import "context"

const garageVersion = "2.2.0"

// The node does not need it, so it is installed when a test first does.
var garageBundle = bundle{"garage", []string{"garage=" + garageVersion}, installConda}

// Garage returns the path of that S3 server, which it installs if it must.
func Garage(ctx context.Context) (string, error) {
	tools, err := userToolbox()
	if err != nil {
		return "", err
	}
	return tools.path(garageBundle, "bin/garage"), tools.ensure(ctx, garageBundle)
}
