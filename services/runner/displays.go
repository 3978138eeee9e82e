package runner

import (
	"io"
	"strings"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/mask"
)

// displays gathers what a run of code shows, as a JSON array. Each is kept whole or not at all.
type displays struct {
	spool   *files.Spool
	secrets *mask.Secrets
	limit   int64

	kept, omitted int
	main          *int
}

type maskedReader struct {
	io.Reader
	mask *mask.Stream
}

func (m maskedReader) Read(b []byte) (int, error) {
	n, err := m.Reader.Read(b)
	m.mask.Hide(b[:n])
	return n, err
}

func (d *displays) add(content io.Reader, size int64, main bool) {
	before, separator := d.spool.Size(), ","
	if d.kept == 0 {
		separator = "["
	}
	if size > d.limit-before-int64(len(",]")) {
		d.omitted++
		return
	}
	n, err := io.Copy(d.spool, io.MultiReader(strings.NewReader(separator), maskedReader{content, d.secrets.NewStream()}))
	if err != nil || n != 1+size {
		d.spool.Truncate(before)
		d.omitted++
		return
	}
	if main {
		d.main = new(d.kept)
	}
	d.kept++
}

// finish puts them in an outcome, or in the download that it then promises.
func (d *displays) finish(o *wire.CodeOutcome) (download *files.Download) {
	defer d.spool.Close()
	if o.Shown, o.Omitted, o.Main = d.kept, d.omitted, d.main; d.kept == 0 {
		return nil
	}
	_, err := io.WriteString(d.spool, "]")
	if small := d.spool.Bytes(); err == nil && small != nil && wire.CheckResults(small, d.kept) == nil {
		o.Results = small
		return nil
	}
	if err == nil {
		download, err = d.spool.Download()
	}
	if o.Download = true; err != nil {
		o.OmitResults()
	}
	return download
}
