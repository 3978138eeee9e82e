package release

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
)

// Checksums is the file that lists the archives, in the format of sha256sum.
const Checksums = "checksums.txt"

// WriteArchives writes an archive of the CLI for each platform into dir, and their checksums.
// It tells wrote of each file.
func (b Builder) WriteArchives(ctx context.Context, dir string, platforms []Platform, wrote func(path string)) error {
	write := func(name string, content []byte) error {
		path := filepath.Join(dir, name)
		if err := writeFile(path, content); err != nil {
			return err
		}
		wrote(path)
		return nil
	}
	var sums []byte
	for _, p := range platforms {
		archive, err := b.archive(ctx, p)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("lullwake_%s_%s_%s.tar.gz", b.Version, p.OS, p.Arch)
		if err := write(name, archive); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return write(Checksums, sums)
}

func (b Builder) archive(ctx context.Context, p Platform) ([]byte, error) {
	binary, err := b.compile(ctx, "lullwake", p)
	if err != nil {
		return nil, err
	}
	licence, notices, err := b.terms(ctx, "lullwake", p, "")
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	err = writeTarGz(&archive, b.Time, []File{licence, notices, {Name: "lullwake", Mode: 0o755, Content: binary}})
	return archive.Bytes(), err
}
