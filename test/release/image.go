package release

import (
	"context"
	"encoding/pem"
	"maps"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// Registry is where releases are published.
const Registry = "ghcr.io/lullwake"

// Repository names a program's image, without a tag.
func Repository(registry, program string) string { return registry + "/" + program }

// Index builds a program's image for each platform, under one digest.
func (b Builder) Index(ctx context.Context, program string, platforms []Platform) (v1.ImageIndex, error) {
	index := mutate.Annotations(empty.Index, b.labels(program)).(v1.ImageIndex)
	for _, p := range platforms {
		image, err := b.Image(ctx, program, p.Arch)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: p.OS, Architecture: p.Arch}},
		})
	}
	return index, nil
}

// Image builds a Linux image that holds one program and no shell.
func (b Builder) Image(ctx context.Context, program, arch string) (v1.Image, error) {
	binary, err := b.compile(ctx, program, Platform{"linux", arch})
	if err != nil {
		return nil, err
	}
	base, err := baseLayer()
	if err != nil {
		return nil, err
	}
	licence, notices, err := b.terms(ctx, program, Platform{"linux", arch}, "licenses/")
	if err != nil {
		return nil, err
	}
	notices.Content = appendNotice(notices.Content, "Mozilla's CA certificates", []byte(rootsNotice))
	top, err := Layer(
		File{Name: "bin/", Mode: 0o755}, File{Name: "bin/" + program, Mode: 0o755, Content: binary},
		File{Name: "licenses/", Mode: 0o755}, licence, notices,
	)
	if err != nil {
		return nil, err
	}
	blank := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(blank, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: v1.Time{Time: b.Time}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			// A number, or the kubelet could not tell that it is not root.
			User:       "65532:65532",
			Env:        []string{"PATH=/bin"},
			Entrypoint: []string{"/bin/" + program},
			Labels:     b.labels(program),
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, base, top)
}

// baseLayer is the same in every image, so a node stores it once.
func baseLayer() (v1.Layer, error) {
	return Layer(
		File{Name: "etc/", Mode: 0o755},
		File{Name: "etc/group", Mode: 0o644, Content: []byte("root:x:0:\nlullwake:x:65532:\n")},
		File{Name: "etc/passwd", Mode: 0o644, Content: []byte("root:x:0:0::/:\nlullwake:x:65532:65532::/tmp:\n")},
		File{Name: "etc/ssl/", Mode: 0o755},
		File{Name: "etc/ssl/certs/", Mode: 0o755},
		File{Name: "etc/ssl/certs/ca-certificates.crt", Mode: 0o644, Content: trustedRoots()},
		File{Name: "tmp/", Mode: 0o1777},
	)
}

// trustedRoots returns Mozilla's roots, as of the version in go.mod. It leaves out those that
// are trusted only on a condition, which PEM cannot express.
func trustedRoots() (roots []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}

func (b Builder) labels(program string) map[string]string {
	const prefix = "org.opencontainers.image."
	labels := map[string]string{
		prefix + "title":    program,
		prefix + "source":   "https://" + module,
		prefix + "licenses": "Apache-2.0",
		prefix + "version":  b.Version,
		prefix + "revision": b.Revision,
	}
	if !b.Time.IsZero() {
		labels[prefix+"created"] = b.Time.Format(time.RFC3339)
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return labels
}
