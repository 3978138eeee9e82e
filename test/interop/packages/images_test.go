//go:build interop

package packages

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"debug/elf"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/release"
)

// miniature returns a repository whose programs only print their version, since compiling the
// real ones for a second processor takes minutes.
func miniature(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "go.mod"), "module github.com/lullwake/lullwake\ngo 1.26\n", 0o644)
	for _, name := range []string{".gitignore", "LICENSE", "internal/version/version.go"} {
		write(t, filepath.Join(dir, name), read(t, root, name), 0o644)
	}
	for _, program := range release.Programs {
		write(t, filepath.Join(dir, "cmd", program, "main.go"), `package main
import ("os"; "github.com/lullwake/lullwake/internal/version")
func main() { os.Stdout.WriteString("`+program+` " + version.String()) }`, 0o644)
	}
	commit(t, dir)
	return dir
}

// privateRegistry returns the address of a registry, and the settings of one who has logged in to it.
func privateRegistry(t *testing.T) (host, login string) {
	t.Helper()
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "user" || password != "password" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	host, dir := server.Listener.Addr().String(), t.TempDir()
	auth := base64.StdEncoding.EncodeToString([]byte("user:password"))
	write(t, filepath.Join(dir, "config.json"), fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, auth), 0o600)
	return host, "DOCKER_CONFIG=" + dir
}

func TestEveryProgramHasAnImage(t *testing.T) {
	t.Parallel()
	mains, err := os.ReadDir(filepath.Join(root, "cmd"))
	require.NoError(t, err)
	var names []string
	for _, main := range mains {
		names = append(names, main.Name())
	}
	assert.ElementsMatch(t, names, release.Programs)
}

func TestImagesAreWrittenAndPushed(t *testing.T) {
	t.Parallel()
	images, source := tool(t, "images"), miniature(t)
	host, login := privateRegistry(t)
	to := "-registry=" + host + "/team"
	printed := run(t, with(command(t, source, images, to, "-push"), login))
	references := strings.Split(printed, "\n")
	require.Len(t, references, len(release.Programs))

	for i, program := range release.Programs {
		tagged, digest, _ := strings.Cut(references[i], "@")
		require.Equal(t, host+"/team/"+program+":"+tag, tagged)
		reference, err := name.NewTag(tagged)
		require.NoError(t, err)
		pushed, err := remote.Index(reference, remote.WithAuth(&authn.Basic{Username: "user", Password: "password"}))
		require.NoError(t, err)
		for _, index := range []v1.ImageIndex{pushed, load(t, filepath.Join(source, "build/images", program+".tar"), tagged)} {
			found, err := index.Digest()
			require.NoError(t, err)
			assert.Equal(t, digest, found.String())
			require.NoError(t, validate.Index(index))
		}

		manifest, err := pushed.IndexManifest()
		require.NoError(t, err)
		var platforms []string
		for _, entry := range manifest.Manifests {
			platforms = append(platforms, entry.Platform.String())
			image, err := pushed.Image(entry.Digest)
			require.NoError(t, err)
			executable := inspect(t, image, program, entry.Platform.Architecture)
			if entry.Platform.String() == runtime.GOOS+"/"+runtime.GOARCH {
				assert.Equal(t, program+" "+tag, run(t, command(t, source, executable)))
			}
			config, err := image.ConfigFile()
			require.NoError(t, err)
			assert.Subset(t, config.Config.Labels, map[string]string{
				"org.opencontainers.image.version":  tag,
				"org.opencontainers.image.created":  committed,
				"org.opencontainers.image.revision": run(t, command(t, source, "git", "rev-parse", "HEAD")),
				"org.opencontainers.image.source":   "https://github.com/lullwake/lullwake",
			})
		}
		assert.Equal(t, []string{"linux/amd64", "linux/arm64"}, platforms)
	}

	t.Run("the same on another machine", func(t *testing.T) {
		clone, env := elsewhere(t, source)
		assert.Equal(t, printed, run(t, with(command(t, clone, images, to), env...)))
		const file = "build/images/lullwake-worker.tar"
		assert.Equal(t, sha256.Sum256([]byte(read(t, source, file))), sha256.Sum256([]byte(read(t, clone, file))))
	})

	t.Run("refusals", func(t *testing.T) {
		for flag, cause := range map[string]string{
			"-version=v1+a b":         `the version "v1+a b" cannot tag an image`,
			"-registry=team":          `the registry "team" is not of the form HOST or HOST/PATH`,
			"-platforms=darwin/arm64": `the platform "darwin/arm64" is not one of [linux/amd64 linux/arm64]`,
		} {
			assert.Contains(t, refusal(t, command(t, source, images, flag)), cause)
		}
		stranger := t.TempDir()
		write(t, filepath.Join(stranger, "config.json"), "{}", 0o600)
		push := with(command(t, source, images, to, "-push", "-platforms=linux/amd64"), "DOCKER_CONFIG="+stranger)
		assert.Regexp(t, "push "+host+"/team/lullwake.*401 Unauthorized", refusal(t, push))
	})
}

func TestTheRunnersImageInstallsIt(t *testing.T) {
	t.Parallel()
	image, err := release.Builder{Root: root, Bin: t.TempDir()}.Image(t.Context(), "lullwake-runner", runtime.GOARCH)
	require.NoError(t, err)
	volume := t.TempDir()
	run(t, command(t, volume, inspect(t, image, "lullwake-runner", runtime.GOARCH), "install", volume))
	assert.FileExists(t, filepath.Join(volume, "lullwake-runner"))
}

// load reads an OCI archive, which must hold just the image of that name.
func load(t *testing.T, archive, tagged string) v1.ImageIndex {
	t.Helper()
	dir := t.TempDir()
	run(t, command(t, dir, "tar", "-xf", archive))
	outer, err := layout.ImageIndexFromPath(dir)
	require.NoError(t, err)
	manifest, err := outer.IndexManifest()
	require.NoError(t, err)
	require.Len(t, manifest.Manifests, 1)
	assert.Equal(t, tagged, manifest.Manifests[0].Annotations["io.containerd.image.name"])
	index, err := outer.ImageIndex(manifest.Manifests[0].Digest)
	require.NoError(t, err)
	return index
}

// inspect checks what holds for every image, and returns a copy of its program.
func inspect(t *testing.T, image v1.Image, program, arch string) string {
	t.Helper()
	config, err := image.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, arch, config.Architecture)
	assert.Regexp(t, `^[1-9]\d*:[1-9]\d*$`, config.Config.User)
	assert.Equal(t, []string{"/bin/" + program}, config.Config.Entrypoint)

	flattened := mutate.Extract(image)
	defer flattened.Close()
	files := untar(t, flattened)
	var regular []string
	for name, file := range files {
		if file.FileInfo().Mode().IsRegular() {
			regular = append(regular, name)
			assert.Zero(t, file.Uid, name)
			assert.Zero(t, file.Mode&0o022, "others can write %s", name)
		}
	}
	const roots, licence, notices = "etc/ssl/certs/ca-certificates.crt", "licenses/LICENSE", "licenses/THIRD_PARTY_NOTICES"
	require.ElementsMatch(t, []string{"bin/" + program, "etc/group", "etc/passwd", roots, licence, notices}, regular)
	assert.Equal(t, read(t, root, "LICENSE"), string(files[licence].content))
	assert.Contains(t, string(files[notices].content), "Mozilla Public License")
	assert.True(t, x509.NewCertPool().AppendCertsFromPEM(files[roots].content))
	assert.Greater(t, bytes.Count(files[roots].content, []byte("BEGIN CERTIFICATE")), 50)

	binary := files["bin/"+program]
	executable, err := elf.NewFile(bytes.NewReader(binary.content))
	require.NoError(t, err)
	assert.Equal(t, map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch], executable.Machine)
	assert.False(t, slices.ContainsFunc(executable.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }),
		"%s needs a loader", program)

	// By way of cp, or a test that forks meanwhile would hold it open for writing, and it could not run.
	path := filepath.Join(t.TempDir(), program)
	write(t, path+".new", string(binary.content), binary.FileInfo().Mode())
	run(t, command(t, root, "cp", path+".new", path))
	assertNoticesCover(t, string(files[notices].content), path)
	return path
}
