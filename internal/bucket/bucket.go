// Package bucket keeps whole objects by name, in an S3-compatible store or in a folder. Every call
// ends in bounded time, and a write that has returned is durable.
package bucket

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strings"
	"time"
)

// Help describes the URLs that [Open] takes, for a flag.
const Help = "file:///FOLDER, or s3://BUCKET/PREFIX with any of ?endpoint=URL&region=NAME&pathStyle=BOOL&ca=FILE&timeout=15s&instanceRole=true; " +
	"keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_SHARED_CREDENTIALS_FILE or the pod's identity"

// ErrNotFound means that the store answered, and has no such object.
var ErrNotFound = errors.New("no such object")

// ErrNoAnswer means that a call ran out of time.
var ErrNoAnswer = errors.New("no answer")

// Bucket is safe for concurrent use. Keys are paths with slashes.
type Bucket interface {
	// Put writes an object whole or not at all. After an error it may yet appear, and data may still be read.
	Put(ctx context.Context, key string, data []byte) error
	// Get reads up to length bytes from offset, and fewer only where the object ends.
	Get(ctx context.Context, key string, offset, length int64) ([]byte, error)
	// List gives the objects whose keys start with prefix. Those under one folder come together.
	List(ctx context.Context, prefix string) iter.Seq2[Object, error]
	// Delete succeeds if there is no such object.
	Delete(ctx context.Context, key string) error
	// String says where it is, and holds no secret.
	String() string
}

// Object is an entry of a listing.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time
}

// Open checks a URL and finds the credentials, but does not reach the store. Its errors do not
// quote the URL, into which someone may have put a secret.
func Open(rawURL string) (Bucket, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme != "s3" && u.Scheme != "file" || u.Opaque != "" || u.Fragment != "" {
		return nil, errors.New("a snapshot store's URL is s3://BUCKET/PREFIX or file:///FOLDER")
	}
	if u.User != nil {
		return nil, errors.New("a snapshot store's URL holds no keys: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errors.New("the options in the snapshot store's URL are not NAME=VALUE, joined by &")
	}
	b := &bounded{patience: defaultPatience}
	if text := take(options, "timeout"); text != "" {
		if b.patience, err = time.ParseDuration(text); err != nil || b.patience <= 0 {
			return nil, errors.New("the snapshot store's timeout is a duration, such as 15s")
		}
	}
	if u.Scheme == "s3" {
		b.Bucket, err = openS3(u, options)
	} else {
		b.Bucket, err = openFolder(u, options)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

// take removes an option, so that those left over are unknown.
func take(options url.Values, name string) string {
	defer options.Del(name)
	return options.Get(name)
}

// Check does all that snapshots need of a bucket, with one small object.
func Check(ctx context.Context, b Bucket) (err error) {
	key, content := ".check-"+strings.ToLower(rand.Text()), []byte(rand.Text())
	if err := b.Put(ctx, key, content); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Delete(context.WithoutCancel(ctx), key)) }()
	read, err := b.Get(ctx, key, 2, 8)
	if err != nil {
		return err
	}
	if !bytes.Equal(read, content[2:10]) {
		return fmt.Errorf("%s gives the wrong bytes for a part of an object", b)
	}
	for object, err := range b.List(ctx, key) {
		if err != nil || object.Key == key {
			return err
		}
	}
	return fmt.Errorf("%s does not list an object that it has just stored", b)
}
