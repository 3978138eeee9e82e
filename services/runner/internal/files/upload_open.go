package files

import (
	"os"

	"github.com/lullwake/lullwake/internal/wire"
)

// Open returns the content, which stays readable after Discard.
func (u *Upload) Open() (*os.File, error) {
	if u == nil {
		return nil, wire.Failf("upload_missing", "it has not been uploaded")
	}
	return os.Open(u.path)
}
