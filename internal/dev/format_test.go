package dev

import (
	"testing"

	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/testkit/fixture"
)

func TestStoredFormats(t *testing.T) {
	fixture.JSON[manifest](t, folderFormat, "dev")
	fixture.JSON[connection.Info](t, folderFormat, "connection")
}
