package proxy

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"os"
	"sync"

	"github.com/lullwake/lullwake/internal/catalog"
)

// roots holds what each CA file was last parsed to.
type roots struct {
	mu     sync.Mutex
	byFile map[string]parsedRoots
}

type parsedRoots struct {
	pem  []byte
	pool *x509.CertPool
}

// read gives the same pool until the file changes. For no file it gives nil: the system's roots.
func (r *roots) read(catalog *catalog.Catalog, file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	file = catalog.Path(file)
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if last, ok := r.byFile[file]; ok && bytes.Equal(last.pem, pem) {
		return last.pool, nil
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s has no PEM certificate", file)
	}
	r.byFile[file] = parsedRoots{pem, pool}
	return pool, nil
}
