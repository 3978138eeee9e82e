package worker

import (
	"context"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/store"
)

// tryBucket is for lullwake doctor.
func (w *worker) tryBucket(ctx context.Context) (trial store.Trial) {
	if w.Bucket == nil {
		return trial
	}
	trial.Bucket = w.Bucket.String()
	if err := bucket.Check(ctx, w.Bucket); err != nil {
		trial.Failure = err.Error()
	}
	return trial
}
