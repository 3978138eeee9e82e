package snapshot

import "context"

// MaxBatch is the most ids in one call of a [Sink] or a [Source].
const MaxBatch = 4096

// Chunk is a chunk on its way to a [Sink].
type Chunk struct {
	ID ID
	// Encoded is good only during the call that it is given to.
	Encoded []byte
	// Tree says that it is a piece or a root, and not part of a file.
	Tree bool
}

// Sink takes one capture. Nothing that it is given has been checked. A worker's is called by one
// goroutine at a time, and its first error ends the capture.
type Sink interface {
	// Missing says for each id whether its chunk has yet to be put. One that it has, it must keep
	// until Finish. One that it lacks may never be sent.
	Missing(ctx context.Context, ids []ID) ([]bool, error)
	// Put takes chunks in roughly the order of the tree. One may come twice, or not be in the tree in
	// the end, and a piece may come before the chunks that it names.
	Put(ctx context.Context, chunk Chunk) error
	// Finish is the last call. The session's processes are running again by then.
	Finish(ctx context.Context, root ID) error
}

// Discard is a [Sink] that wants no chunk. A capture into it only finds the root.
type Discard struct{}

func (Discard) Missing(_ context.Context, ids []ID) ([]bool, error) {
	return make([]bool, len(ids)), nil
}
func (Discard) Put(context.Context, Chunk) error { return nil }
func (Discard) Finish(context.Context, ID) error { return nil }

// Source gives chunks. It may be called by several goroutines at once.
type Source interface {
	// Fetch calls deliver once for each id, in order, with the chunk as [Encode] made it. That need
	// not be checked, and is not kept. deliver may block, and its error ends the call. An id may be
	// asked for twice. One that is not there is [ErrMissing].
	Fetch(ctx context.Context, ids []ID, deliver func(encoded []byte) error) error
}

// Summary counts what a tree holds.
type Summary struct {
	// Files counts all entries but folders, and Entries those too.
	Files   int64 `json:"files"`
	Entries int64 `json:"entries"`
	// Size adds up the files' bytes: no holes, and a file once for each of its names.
	Size int64 `json:"size"`
}

// Progress is how far a capture or a restore has come.
type Progress struct {
	// Files and Size are as in [Summary], of what has been dealt with.
	Files int64 `json:"files"`
	Size  int64 `json:"size"`
	// Moved counts the encoded bytes that were sent or fetched.
	Moved int64 `json:"moved"`
}
