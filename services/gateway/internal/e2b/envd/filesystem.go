package envd

import (
	"context"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/e2b/envd/spec"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	// metadataPrefix starts the names of the attributes that are a file's metadata.
	metadataPrefix = "e2b."
	// maxEntries bounds a listing, which is held in memory.
	maxEntries = 100_000
)

func (c *call) stat(ctx context.Context, in *spec.PathRequest) (*spec.OneEntry, error) {
	result, err := c.do(ctx, &events.FileStat{Path: c.path(in.GetPath()), Queue: c.fileQueue()})
	if failedAs(err, reasonNotDirectory) {
		err = notFound("%s", result.Message)
	}
	return &spec.OneEntry{Entry: entryOf(result.Entry)}, err
}

func (c *call) makeDir(ctx context.Context, in *spec.PathRequest) (*spec.OneEntry, error) {
	result, err := c.do(ctx, &events.FileMkdir{Path: c.path(in.GetPath()), Queue: c.fileQueue()})
	switch {
	case failedAs(err, events.ReasonAlreadyExists):
		// An SDK takes already_exists to mean that the folder is there.
		err = problem.BadRequest("%s", result.Message)
	case err == nil && result.Reason == events.ReasonAlreadyExists:
		err = problem.New(http.StatusConflict, events.ReasonAlreadyExists, "the folder %q exists already", in.GetPath())
	}
	return &spec.OneEntry{Entry: entryOf(result.Entry)}, err
}

func (c *call) move(ctx context.Context, in *spec.MoveRequest) (*spec.OneEntry, error) {
	result, err := c.do(ctx, &events.FileMove{Path: c.path(in.GetSource()), To: c.path(in.GetDestination()), Exact: true, Queue: c.fileQueue()})
	return &spec.OneEntry{Entry: entryOf(result.Entry)}, err
}

func (c *call) remove(ctx context.Context, in *spec.PathRequest) (*spec.Nothing, error) {
	_, err := c.do(ctx, &events.FileRemove{Path: c.path(in.GetPath()), Recursive: true, Queue: c.fileQueue()})
	if failedAs(err, events.ReasonNotFound) {
		err = nil
	}
	return &spec.Nothing{}, err
}

func (c *call) listDir(ctx context.Context, in *spec.ListRequest) (*spec.Listing, error) {
	listing := &spec.Listing{}
	if err := c.walk(ctx, c.path(in.GetPath()), max(int64(in.GetDepth()), 1), listing); err != nil {
		return nil, err
	}
	// What is in a folder comes right after it.
	slices.SortFunc(listing.Entries, func(a, b *spec.Entry) int {
		return strings.Compare(strings.ReplaceAll(a.Path, "/", "\x00"), strings.ReplaceAll(b.Path, "/", "\x00"))
	})
	return listing, nil
}

// walk adds all that is in a folder down to a depth: in one piece if that fits in a result, and
// otherwise folder by folder and page by page.
func (c *call) walk(ctx context.Context, folder string, depth int64, into *spec.Listing) error {
	request := events.FileList{Path: folder, Recursive: depth > 1, Queue: c.fileQueue()}
	if request.Recursive {
		request.Depth = depth
	}
	for {
		page, err := c.do(ctx, &request)
		if err != nil {
			return err
		}
		truncated := page.Truncated != nil && *page.Truncated
		if truncated && request.Recursive {
			request.Recursive, request.Depth = false, 0
			continue
		}
		if page.Entry == nil || truncated && len(page.Entries) == 0 || len(into.Entries)+len(page.Entries) > maxEntries {
			return incomplete("cannot list all of %q: part of it cannot be read, or there are over %d entries", folder, maxEntries)
		}
		for _, e := range page.Entries {
			request.After, e.Path = e.Name, path.Join(page.Entry.Path, e.Path)
			into.Entries = append(into.Entries, entryOf(&e))
			if e.Type == "dir" && depth > 1 && !request.Recursive {
				if err := c.walk(ctx, e.Path, depth-1, into); err != nil && !failedAs(err, events.ReasonNotFound) {
					return err
				}
			}
		}
		if !truncated {
			return nil
		}
	}
}

// entryOf takes an entry whose path is absolute, or nil.
func entryOf(e *events.Entry) *spec.Entry {
	if e == nil {
		return nil
	}
	// The SDKs drop an entry without a type, so a FIFO, socket or device is a file.
	mode, fileType, target := fs.FileMode(e.Mode).Perm(), spec.FileType_FILE_TYPE_FILE, e.Target
	switch e.Type {
	case "dir":
		mode, fileType = mode|fs.ModeDir, spec.FileType_FILE_TYPE_DIRECTORY
	case "symlink":
		if mode, fileType = mode|fs.ModeSymlink, spec.FileType_FILE_TYPE_SYMLINK; !path.IsAbs(target) {
			target = path.Join(path.Dir(e.Path), target)
		}
	}
	return &spec.Entry{
		Name: e.Name, Type: fileType, Path: e.Path, Size: e.Size, Mode: uint32(mode.Perm()), Permissions: mode.String(),
		Owner: e.Owner, Group: e.Group, ModifiedTime: timestamppb.New(e.Modified), SymlinkTarget: target, Metadata: metadataOf(e),
	}
}

func metadataOf(e *events.Entry) map[string]string {
	metadata := map[string]string{}
	for name, value := range e.Attributes {
		if key, ours := strings.CutPrefix(name, metadataPrefix); ours {
			metadata[key] = value
		}
	}
	return metadata
}
