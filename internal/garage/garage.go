// Package garage readies a lone Garage server, the S3 store of the dev overlay, the compose file and
// the tests. Garage serves nothing until it has a layout, a key and a bucket, and its image has no shell.
package garage

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

const (
	// Bucket is the one that is made.
	Bucket = "lullwake"
	// KeyID names the key that may use it. Garage requires this form.
	KeyID = "GK000000000000000000000001"
	// capacity only weighs nodes against each other.
	capacity = 1 << 40
)

// NewSecret returns a random one, in the form that Garage requires.
func NewSecret() string {
	secret := make([]byte, 32)
	rand.Read(secret)
	return hex.EncodeToString(secret)
}

// Admin is a server's admin API. Secret is its token and also becomes the key's secret.
type Admin struct{ Address, Secret string }

type object = map[string]any

// Prepare makes whatever the server still lacks.
func (a Admin) Prepare(ctx context.Context) error {
	if err := a.layOut(ctx); err != nil {
		return err
	}
	var bucket struct{ ID string }
	if err := errors.Join(
		a.call(ctx, "ImportKey", object{"name": Bucket, "accessKeyId": KeyID, "secretAccessKey": a.Secret}, nil),
		a.call(ctx, "CreateBucket", object{"globalAlias": Bucket}, nil),
		a.call(ctx, "GetBucketInfo?globalAlias="+Bucket, nil, &bucket),
	); err != nil {
		return err
	}
	return a.call(ctx, "AllowBucketKey", object{"bucketId": bucket.ID, "accessKeyId": KeyID, "permissions": object{"read": true, "write": true}}, nil)
}

func (a Admin) layOut(ctx context.Context) error {
	var status struct {
		LayoutVersion int
		Nodes         []struct{ ID string }
	}
	if err := a.call(ctx, "GetClusterStatus", nil, &status); err != nil || status.LayoutVersion > 0 {
		return err
	}
	var roles []object
	for _, node := range status.Nodes {
		roles = append(roles, object{"id": node.ID, "zone": "only", "capacity": capacity, "tags": []string{}})
	}
	if err := a.call(ctx, "UpdateClusterLayout", object{"roles": roles}, nil); err != nil {
		return err
	}
	return a.call(ctx, "ApplyClusterLayout", object{"version": 1}, nil)
}

// call posts a request, or gets if there is none. To find that something exists already is no error.
func (a Admin) call(ctx context.Context, endpoint string, request object, answer any) error {
	method, body := http.MethodGet, []byte(nil)
	if request != nil {
		method = http.MethodPost
		body, _ = json.Marshal(request) // it holds only plain values
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://"+a.Address+"/v2/"+endpoint, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+a.Secret)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch body, err = io.ReadAll(resp.Body); {
	case err != nil:
		return err
	case resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusConflict:
		return fmt.Errorf("%s: %s: %s", endpoint, resp.Status, body)
	case answer == nil:
		return nil
	}
	return json.Unmarshal(body, answer)
}
