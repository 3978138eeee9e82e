package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// s3Tries lets a call outlast a store's hiccup, and still fail within seconds if it is down.
const s3Tries = 5

type s3 struct {
	client *minio.Core
	name   string
	// prefix is empty, or ends in a slash.
	prefix string
}

func openS3(u *url.URL, options url.Values) (Bucket, error) {
	if s3utils.CheckValidBucketName(u.Host) != nil || strings.Contains(u.Host, ":") {
		return nil, errors.New("s3:// is followed by a bucket's name; give a server as ?endpoint=https://HOST:PORT")
	}
	endpoint, err := url.Parse(cmp.Or(take(options, "endpoint"),
		os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" ||
		endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" || endpoint.RawQuery != "" {
		return nil, errors.New("the snapshot store's endpoint is https://HOST:PORT or http://HOST:PORT, with no keys and no path")
	}
	config := &minio.Options{
		Secure: endpoint.Scheme == "https", MaxRetries: s3Tries,
		Region: cmp.Or(take(options, "region"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	}
	pathStyle, errStyle := takeBool(options, "pathStyle")
	instanceRole, errRole := takeBool(options, "instanceRole")
	transport, errTransport := newTransport(config.Secure, take(options, "ca"))
	if err := errors.Join(errStyle, errRole, errTransport); err != nil {
		return nil, err
	}
	if len(options) > 0 {
		return nil, errors.New("an s3:// URL has no options but endpoint, region, pathStyle, ca, timeout and instanceRole; keys go in the environment")
	}
	if config.Transport = transport; pathStyle != nil {
		if config.BucketLookup = minio.BucketLookupDNS; *pathStyle {
			config.BucketLookup = minio.BucketLookupPath
		}
	}
	if config.Creds, err = findCredentials(instanceRole != nil && *instanceRole); err != nil {
		return nil, err
	}
	client, err := minio.NewCore(endpoint.Host, config)
	if err != nil {
		return nil, fmt.Errorf("the snapshot store's endpoint: %w", err)
	}
	return &s3{client: client, name: u.Host, prefix: strings.TrimLeft(strings.Trim(u.Path, "/")+"/", "/")}, nil
}

// takeBool returns nil for an option that is not given.
func takeBool(options url.Values, name string) (*bool, error) {
	text := take(options, name)
	if text == "" {
		return nil, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return nil, fmt.Errorf("the snapshot store's %s is true or false", name)
	}
	return &value, nil
}

func newTransport(secure bool, caFile string) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(secure)
	if err != nil || caFile == "" {
		return transport, err
	}
	if !secure {
		return nil, errors.New("the snapshot store has a ca, so its endpoint must start with https://")
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("the snapshot store's ca: %w", err)
	}
	transport.TLSClientConfig.RootCAs = x509.NewCertPool()
	if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("the snapshot store's ca, %s, holds no PEM certificate", caFile)
	}
	return transport, nil
}

func (s *s3) String() string { return strings.TrimSuffix("s3://"+s.name+"/"+s.prefix, "/") }

func (s *s3) Put(ctx context.Context, key string, data []byte) error {
	// Every store checks this sum, and the signature covers it.
	sum := md5.Sum(data)
	_, err := s.client.PutObject(ctx, s.name, s.prefix+key, bytes.NewReader(data), int64(len(data)),
		base64.StdEncoding.EncodeToString(sum[:]), "", minio.PutObjectOptions{DisableContentSha256: true})
	return explain(err)
}

func (s *s3) Get(ctx context.Context, key string, offset, length int64) (data []byte, err error) {
	var part minio.GetObjectOptions
	if err := part.SetRange(offset, offset+length-1); err != nil {
		return nil, err
	}
	// The library tries again until the answer begins, but not if it then breaks off.
	for range s3Tries {
		body, info, _, failed := s.client.GetObject(ctx, s.name, s.prefix+key, part)
		if minio.ToErrorResponse(failed).StatusCode == http.StatusRequestedRangeNotSatisfiable {
			return nil, nil
		}
		if failed != nil {
			return nil, explain(failed)
		}
		if info.Size < 0 || info.Size > length {
			return nil, errors.Join(errors.New("it does not serve parts of objects"), body.Close())
		}
		data = make([]byte, info.Size)
		_, err = io.ReadFull(body, data)
		if body.Close(); err == nil {
			break
		}
	}
	return data, err
}

func (s *s3) Delete(ctx context.Context, key string) error {
	if err := explain(s.client.RemoveObject(ctx, s.name, s.prefix+key, minio.RemoveObjectOptions{})); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

func (s *s3) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for info := range s.client.ListObjectsIter(ctx, s.name, minio.ListObjectsOptions{Prefix: s.prefix + prefix, Recursive: true}) {
			if !yield(Object{strings.TrimPrefix(info.Key, s.prefix), info.Size, info.LastModified}, explain(info.Err)) || info.Err != nil {
				return
			}
		}
	}
}

// explain keeps only the code of a store's refusal, whose text may quote a key or a token.
func explain(err error) error {
	refusal, refused := errors.AsType[minio.ErrorResponse](err)
	switch {
	case !refused:
		return err
	case refusal.Code == minio.NoSuchKey && refusal.XMLName.Local == "":
		// The library makes that code up for any 404, such as a proxy's for a store that is down.
		return fmt.Errorf("something other than the store answers (status %d)", refusal.StatusCode)
	case refusal.Code == minio.NoSuchKey:
		return ErrNotFound
	case refusal.Region != "" && refusal.Code == minio.AuthorizationHeaderMalformed:
		return fmt.Errorf("it answers %.60s, and its region is %.60s", refusal.Code, refusal.Region)
	}
	return fmt.Errorf("it answers %.60s (status %d)", refusal.Code, refusal.StatusCode)
}
