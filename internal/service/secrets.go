package service

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

const minSecretSize = 32

// Secrets declares a flag for a file that [ReadSecrets] reads.
func (f *Flags) Secrets(into *[]string, name, usage string) {
	var path string
	f.file(&path, name, usage, func() (err error) {
		*into, err = ReadSecrets(path)
		return err
	})
}

// ReadSecrets reads a file with a signing secret on each line. The empty path has none.
func ReadSecrets(path string) ([]string, error) {
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var secrets []string
	for line := range strings.Lines(string(content)) {
		switch line = strings.TrimSpace(line); {
		case len(line) >= minSecretSize:
			secrets = append(secrets, line)
		case line != "":
			return nil, fmt.Errorf("each line must have at least %d characters; openssl rand -hex 32 makes one", minSecretSize)
		}
	}
	if secrets == nil {
		return nil, errors.New("the file is empty")
	}
	return secrets, nil
}
