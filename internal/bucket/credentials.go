package bucket

import (
	"errors"
	"net/http"
	"os"
	"slices"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// identityVariables are set in a pod or a task that has an identity of its own.
var identityVariables = []string{"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"}

// findCredentials chooses one source. The library's chain would hide each source's failure, and end
// by asking for the node's role, or with no signature at all.
func findCredentials(instanceRole bool) (*credentials.Credentials, error) {
	hasIdentity := slices.ContainsFunc(identityVariables, func(name string) bool { return os.Getenv(name) != "" })
	for _, source := range []*credentials.Credentials{credentials.NewEnvAWS(), credentials.NewFileAWSCredentials("", "")} {
		if keys, err := source.GetWithContext(nil); err == nil && keys.AccessKeyID != "" && keys.SecretAccessKey != "" {
			return source, nil
		}
	}
	if hasIdentity || instanceRole {
		// The store's own client may trust only the store's ca.
		return credentials.New(&credentials.IAM{Client: &http.Client{Timeout: defaultPatience}}), nil
	}
	return nil, errors.New("no keys for the snapshot store: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_SHARED_CREDENTIALS_FILE, " +
		"give the pod an identity, or add instanceRole=true to the URL")
}
