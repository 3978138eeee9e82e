package bucket_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/testkit/buckettest"
)

func open(t *testing.T, url string) bucket.Bucket {
	b, err := bucket.Open(url)
	require.NoError(t, err)
	return b
}

// withKeys also hides any credentials that the machine has.
func withKeys(t *testing.T, key string) {
	for _, name := range []string{
		"AWS_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN", "AWS_WEB_IDENTITY_TOKEN_FILE",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
	} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(t.TempDir(), "none"))
	t.Setenv("AWS_ACCESS_KEY_ID", key)
	t.Setenv("AWS_SECRET_ACCESS_KEY", key)
}

// faulty is an S3 store that answers as a test says.
func faulty(t *testing.T, options string, answer http.HandlerFunc) bucket.Bucket {
	withKeys(t, "secret")
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	return open(t, "s3://name/prefix?region=here&endpoint="+server.URL+options)
}

func listError(ctx context.Context, b bucket.Bucket) error {
	for _, err := range b.List(ctx, "") {
		if err != nil {
			return err
		}
	}
	return nil
}

func TestAFolder(t *testing.T) {
	buckettest.Run(t, open(t, bucket.FolderURL(filepath.Join(t.TempDir(), "not yet made #1?"))))
}

func TestAFolderIsItsOwnersAloneAndNoKeyLeavesIt(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	require.NoError(t, open(t, bucket.FolderURL(dir)).Put(t.Context(), "../a/b", []byte("x")))
	for _, name := range []string{"", "a", "a/b"} {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, name)
	}
}

func TestAHungDiskIsGivenUpOn(t *testing.T) {
	dir := t.TempDir()
	pipe := filepath.Join(dir, "key")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	_, err := open(t, bucket.FolderURL(dir)+"?timeout=20ms").Get(t.Context(), "key", 0, 1)
	assert.EqualError(t, err, "the snapshot store file://"+dir+" cannot read key: no answer within 20ms")
	writer, err := os.OpenFile(pipe, os.O_RDWR, 0)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
}

func TestABadURLIsExplainedAndNeverQuoted(t *testing.T) {
	withKeys(t, "key")
	const local = "s3://name?endpoint=http://127.0.0.1:1"
	for url, says := range map[string]string{
		"/secret":                             "s3://BUCKET/PREFIX or file:///FOLDER",
		"gs://secret":                         "s3://BUCKET/PREFIX or file:///FOLDER",
		"file://secret/x":                     "three slashes",
		"file:///x?key=secret":                "no option but timeout",
		"file:///x?timeout=secret":            "is a duration",
		"file:///x?timeout=0s":                "is a duration",
		"s3://key:secret@name":                "holds no keys",
		"s3://secret:9000/name":               "give a server as ?endpoint=",
		"s3://name?endpoint=secret":           "endpoint is https://HOST:PORT",
		"s3://name?endpoint=http://a:secret@": "with no keys",
		local + "&secretKey=secret":           "keys go in the environment",
		local + "&pathStyle=secret":           "true or false",
		local + "&ca=file":                    "must start with https://",
	} {
		_, err := bucket.Open(url)
		if assert.ErrorContains(t, err, says, url) {
			assert.NotContains(t, err.Error(), "secret")
		}
	}
	withKeys(t, "")
	_, err := bucket.Open(local)
	assert.ErrorContains(t, err, "no keys for the snapshot store")
}

func TestEveryCallGivesUpOnASilentStore(t *testing.T) {
	over := make(chan struct{})
	defer close(over)
	b := faulty(t, "&timeout=30ms", func(http.ResponseWriter, *http.Request) { <-over })
	_, read := b.Get(t.Context(), "key", 0, 1)
	for _, err := range []error{read, b.Put(t.Context(), "key", []byte("x")), b.Delete(t.Context(), "key"), listError(t.Context(), b)} {
		assert.ErrorIs(t, err, bucket.ErrNoAnswer)
		assert.ErrorContains(t, err, "the snapshot store s3://name/prefix cannot ")
	}
}

func TestOnlyAMissingKeyIsNotFound(t *testing.T) {
	for code, status := range map[string]int{"NoSuchKey": 404, "NoSuchBucket": 404, "AccessDenied": 403, "": 404} {
		b := faulty(t, "", func(w http.ResponseWriter, _ *http.Request) {
			if w.WriteHeader(status); code == "" {
				fmt.Fprint(w, "a proxy has no route")
				return
			}
			fmt.Fprintf(w, "<Error><Code>%s</Code><Message>the key is secret</Message></Error>", code)
		})
		_, err := b.Get(t.Context(), "key", 0, 1)
		if code == "NoSuchKey" {
			assert.ErrorIs(t, err, bucket.ErrNotFound)
			continue
		}
		assert.NotErrorIs(t, err, bucket.ErrNotFound, code)
		assert.ErrorContains(t, err, fmt.Sprintf("(status %d)", status))
		assert.NotContains(t, err.Error(), "secret")
		assert.Error(t, listError(t.Context(), b), code)
		assert.Error(t, b.Delete(t.Context(), "key"), code)
	}
}

func TestAReadThatBreaksOffIsMadeAgain(t *testing.T) {
	var calls atomic.Int32
	b := faulty(t, "", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "5")
		w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
		w.WriteHeader(http.StatusPartialContent)
		if fmt.Fprint(w, "he"); calls.Add(1) > 1 {
			fmt.Fprint(w, "llo")
		}
	})
	data, err := b.Get(t.Context(), "key", 0, 5)
	require.NoError(t, err)
	assert.Equal(t, "hello", string(data))
	_, err = b.Get(t.Context(), "key", 0, 4)
	assert.ErrorContains(t, err, "does not serve parts of objects")
}
