package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/checksum"
	"github.com/lullwake/lullwake/pkg/events"
)

// RunCode runs code in a lasting interpreter, and copies what it prints as that comes. Either
// writer may be nil. The result has all that it displayed, however large.
func (s *Session) RunCode(ctx context.Context, request *events.CodeRun, stdout, stderr io.Writer) (Result, error) {
	work, err := s.Start(ctx, request)
	if err != nil {
		return Result{}, err
	}
	return work.Stream(ctx, Output{Stdout: stdout, Stderr: stderr})
}

// loadResults puts what code displayed in its result and in that's event, if it is in an object.
// The object stays, for whoever reads the result next.
func (c *Client) loadResults(ctx context.Context, result *Result) error {
	if result == nil || result.ResultsObject == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var content []byte
	stored, err := c.objects().Open(ctx, *result.ResultsObject)
	if err == nil {
		content, err = io.ReadAll(stored)
	}
	if errors.Is(err, blob.ErrNoObject) {
		return fmt.Errorf("%w: what the code displayed is no longer stored", ErrOutputExpired)
	} else if err != nil {
		return downloadError(err)
	}
	sum := checksum.Like(result.ResultsObject.Checksum())
	if sum.Write(content); sum.Hex() != result.ResultsObject.Checksum() {
		return errChecksum
	}
	whole := result.Result
	if whole.ResultsObject = nil; json.Unmarshal(content, &whole.Results) != nil || whole.MainResult != nil && *whole.MainResult >= len(whole.Results) {
		return errors.New("the sandbox sent results that are malformed")
	}
	data, err := events.Marshal(whole)
	if err == nil {
		result.Result, result.Event.DataEncoded = whole, data
	}
	return err
}
