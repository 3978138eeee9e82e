package files

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
)

// maxPlannedLinks bounds the bytes that are kept of an archive's symlinks while it is judged.
const maxPlannedLinks = 4 << 20

// Permit returns a [policy.Denial] if f would touch what p denies, and otherwise fails only if
// ctx ends. Whatever else is wrong with f is left for Do to find.
func (w *Workspace) Permit(ctx context.Context, p policy.Policy, f wire.File, upload *Upload) error {
	name, _ := w.locate(f.Path)
	reads, writes, at := p.Reads(w.dir), p.Writes(w.dir), followed(name, nil)
	switch {
	case f.Op == wire.FileRead && f.Archive:
		return permitTree(ctx, reads, at)
	case f.Op == wire.FileStat && !namesFolder(f.Path):
		return reads.Check(unfollowed(name, nil))
	case f.Op == wire.FileRead, f.Op == wire.FileList, f.Op == wire.FileStat, f.Op == wire.FileWatch:
		return reads.Check(at)
	case f.Op == wire.FileMove:
		to, _ := w.destination(name, f)
		return permitMove(ctx, reads, writes, unfollowed(name, nil), unfollowed(to, nil))
	case f.Op == wire.FileEdit:
		// Whether the old text matches tells what is in the file.
		return cmp.Or(writes.Check(at), reads.Check(at))
	case f.Op == wire.FileRemove && f.Recursive:
		return permitTree(ctx, writes, unfollowed(name, nil))
	case f.Op == wire.FileRemove:
		return writes.Check(unfollowed(name, nil))
	}
	if err := writes.Check(at); err != nil || !f.Archive || reads == nil && writes == nil {
		return err
	}
	if !f.Uploaded || upload == nil {
		return permitArchive(ctx, writes, name, bytes.NewReader(f.Content))
	}
	staged, err := upload.Open()
	if err != nil {
		return policy.Denial(fmt.Sprintf("the archive is denied, because it cannot be judged: %v", err))
	}
	defer staged.Close()
	return permitArchive(ctx, writes, name, staged)
}

func followed(name string, planned map[string]string) policy.Place {
	return policy.Place{Named: name, Real: policy.RealPath(name, planned)}
}

// unfollowed is the place of an entry itself, even if that is a symlink.
func unfollowed(name string, planned map[string]string) policy.Place {
	return followed(path.Dir(name), planned).Join(path.Base(name))
}

// permitTree checks a place and all that is below it.
func permitTree(ctx context.Context, rule *policy.Paths, at policy.Place) error {
	return permitAs(ctx, rule, at.Real, at, rule.Check)
}

// permitMove keeps a move from showing what is hidden, and from changing what may not be at either end.
func permitMove(ctx context.Context, reads, writes *policy.Paths, from, to policy.Place) error {
	return cmp.Or(
		permitAs(ctx, writes, from.Real, from, writes.CheckLink),
		permitAs(ctx, reads, from.Real, from, reads.CheckLink),
		permitAs(ctx, writes, from.Real, to, writes.CheckLink),
	)
}

// permitAs checks the tree at source as if it were at a place, and its symlinks with checkLink.
func permitAs(ctx context.Context, rule *policy.Paths, source string, at policy.Place, checkLink func(policy.Place) error) error {
	if err := cmp.Or(rule.Check(at), ctx.Err()); err != nil || !rule.MayDenyBelow(at) {
		return err
	}
	switch info, err := os.Lstat(source); {
	case err == nil && info.Mode().Type() == fs.ModeSymlink:
		return checkLink(at)
	case err != nil || !info.IsDir():
		return nil
	}
	err := eachEntry(ctx, source, func(entry fs.DirEntry) error {
		return permitAs(ctx, rule, path.Join(source, entry.Name()), at.Join(entry.Name()), checkLink)
	})
	if _, denied := errors.AsType[policy.Denial](err); err == nil || denied || ctx.Err() != nil {
		return err
	}
	// A removal would get into a folder that this cannot.
	return policy.Denial(fmt.Sprintf("the folder %.500q is denied, because the profile's tools cannot see what is in it", at.Named))
}

// permitArchive checks where each entry would land, once the symlinks before it have been made.
func permitArchive(ctx context.Context, writes *policy.Paths, dir string, content io.Reader) error {
	planned, size := map[string]string{}, 0
	for entries := tar.NewReader(content); ctx.Err() == nil; {
		h, _ := entries.Next()
		if h == nil {
			return nil // Unpacking ends here too.
		}
		name := path.Join(dir, h.Name)
		var err error
		switch at := unfollowed(name, planned); h.Typeflag {
		case tar.TypeXGlobalHeader:
		case tar.TypeDir:
			err = writes.Check(followed(name, planned))
		case tar.TypeLink:
			err = policy.Denial(fmt.Sprintf("the hard link %.500q is denied: it could give another name to a file that the profile's tools deny", h.Name))
		case tar.TypeSymlink:
			err, planned[at.Real] = writes.CheckLink(at), h.Linkname
			if size += len(at.Real) + len(h.Linkname); size > maxPlannedLinks {
				err = policy.Denial("the archive is denied: it has more symlinks than the profile's tools can judge")
			}
		default:
			err = writes.Check(at)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Conceal takes what p denies reading out of the listing of the folder dir.
func (w *Workspace) Conceal(p policy.Policy, dir string, o *wire.FileOutcome) {
	if reads := p.Reads(w.dir); reads != nil {
		name, _ := w.locate(dir)
		at := followed(name, nil)
		o.Entries = slices.DeleteFunc(o.Entries, func(e wire.Entry) bool { return reads.Check(at.Join(filename.Bytes(e.Path))) != nil })
	}
}
