package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"
)

const trialSubject = "lullwake.sys.trial"

// Trial is what a worker found when it tried its store of snapshots.
type Trial struct {
	// Bucket is empty if it has none.
	Bucket  string `json:"bucket,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// AskForTrial has any one worker make a trial, and give up on it after patience.
func AskForTrial(ctx context.Context, conn *nats.Conn, patience time.Duration) (trial Trial, err error) {
	msg, err := conn.RequestWithContext(ctx, trialSubject, []byte(patience.String()))
	if err == nil {
		err = json.Unmarshal(msg.Data, &trial)
	}
	return trial, err
}

// OnTrial answers such requests, one at a time, until ctx ends.
func (s *Store) OnTrial(ctx context.Context, try func(context.Context) Trial) error {
	sub, err := s.conn.QueueSubscribe(trialSubject, "workers", func(msg *nats.Msg) {
		patience, _ := time.ParseDuration(string(msg.Data)) // with none, the trial fails at once
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		answer, _ := json.Marshal(try(ctx)) // it holds only strings
		_ = msg.Respond(answer)             // the asker has a timeout
	})
	if err == nil {
		context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() })
	}
	return err
}
