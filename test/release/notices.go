package release

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// NoticesFile holds the terms of other people's work in a program.
const NoticesFile = "THIRD_PARTY_NOTICES"

var (
	// licenceName matches the files that grant rights, and noticeName also those that go with them.
	licenceName = regexp.MustCompile(`(?i)(^|[._-])((un)?licen[cs]es?|copying)([._-]|$)`)
	noticeName  = regexp.MustCompile(licenceName.String() + `|^(notices?|patents|copyright)([._-]|$)`)
)

// rootsNotice is for the certificates in an image, whose source file has no notice to copy.
const rootsNotice = `The certificates in /etc/ssl/certs/ca-certificates.crt come from Mozilla's NSS, by way of
golang.org/x/crypto/x509roots/fallback. They are under the Mozilla Public License 2.0:
https://mozilla.org/MPL/2.0/

Their source is https://hg.mozilla.org/projects/nss/file/tip/lib/ckfw/builtins/certdata.txt
`

// Unlicensed has what the notices say of each module that was published without a licence file.
// The version is part of the name, so that an update is looked at afresh.
var Unlicensed = map[string]string{
	"github.com/nexus-rpc/nexus-proto-annotations v0.1.0": "Generated Protocol Buffers options, which go.temporal.io/api imports. This version states no licence.\n" +
		"Its source is https://github.com/nexus-rpc/nexus-proto-annotations",
}

// listed is what go list says of a package.
type listed struct {
	Dir        string
	EmbedFiles []string
	Module     *struct {
		Path, Version, Dir string
		Main               bool
	}
}

// A work is a module, or Go itself, and the folders of it that a program is built from.
type work struct {
	root    string
	own     bool
	folders []string
}

// Notices returns the licences and notices of all that is linked or embedded in a program.
// It fails for a module that has no licence, unless it is in [Unlicensed].
func (b Builder) Notices(ctx context.Context, program string, p Platform) ([]byte, error) {
	works, err := b.works(ctx, program, p)
	if err != nil {
		return nil, err
	}
	text := fmt.Appendf(nil, "%s is under the terms in LICENSE. It contains the work of others, under the terms below.\n", program)
	for _, name := range slices.Sorted(maps.Keys(works)) {
		w := works[name]
		files, err := w.noticeFiles()
		if err != nil {
			return nil, err
		}
		if remark, known := Unlicensed[name]; known {
			text = appendNotice(text, name, []byte(remark))
		} else if !w.own && !slices.ContainsFunc(files, func(file string) bool { return licenceName.MatchString(filepath.Base(file)) }) {
			return nil, fmt.Errorf("%s is linked into %s, and has no licence in %s", name, program, w.root)
		}
		for _, file := range files {
			content, err := os.ReadFile(filepath.Join(w.root, file))
			if err != nil {
				return nil, err
			}
			text = appendNotice(text, name+": "+filepath.ToSlash(file), content)
		}
	}
	return text, nil
}

func appendNotice(text []byte, title string, content []byte) []byte {
	rule := strings.Repeat("=", 80)
	return fmt.Appendf(text, "\n%s\n%s\n%[1]s\n\n%[3]s\n", rule, title, bytes.TrimRight(content, "\n"))
}

// works returns those of a program, by name and version.
func (b Builder) works(ctx context.Context, program string, p Platform) (map[string]*work, error) {
	toolchain, err := output(ctx, b.Root, environment(p), "go", "env", "GOVERSION", "GOROOT")
	if err != nil {
		return nil, err
	}
	goVersion, goRoot, _ := strings.Cut(toolchain, "\n")
	packages, err := output(ctx, b.Root, environment(p), "go", "list", "-deps", "-json=Dir,EmbedFiles,Module", "./cmd/"+program)
	if err != nil {
		return nil, err
	}
	works := map[string]*work{}
	for list := json.NewDecoder(strings.NewReader(packages)); list.More(); {
		var pkg listed
		if err := list.Decode(&pkg); err != nil {
			return nil, err
		}
		name, w := "Go "+goVersion, &work{root: goRoot}
		if m := pkg.Module; m != nil {
			name, w = strings.TrimSpace(m.Path+" "+m.Version), &work{root: m.Dir, own: m.Main}
		}
		if works[name] == nil {
			works[name] = w
		}
		w = works[name]
		w.folders = append(w.folders, pkg.Dir)
		for _, file := range pkg.EmbedFiles {
			w.folders = append(w.folders, filepath.Dir(filepath.Join(pkg.Dir, file)))
		}
	}
	return works, nil
}

// noticeFiles looks in each folder and all above it, since copied code keeps its own licence beside it.
func (w work) noticeFiles() (files []string, err error) {
	seen := map[string]bool{".": w.own} // Lullwake's own LICENSE is shipped by itself.
	for _, folder := range w.folders {
		if folder, err = filepath.Rel(w.root, folder); err != nil {
			return nil, err
		}
		for ; !seen[folder]; folder = filepath.Dir(folder) {
			seen[folder] = true
			entries, err := os.ReadDir(filepath.Join(w.root, folder))
			if err != nil {
				return nil, err
			}
			for _, entry := range entries {
				if !entry.IsDir() && noticeName.MatchString(entry.Name()) && filepath.Ext(entry.Name()) != ".go" {
					files = append(files, filepath.Join(folder, entry.Name()))
				}
			}
		}
	}
	slices.Sort(files)
	return files, nil
}

// terms returns the files that go with a program, with names that start with prefix.
func (b Builder) terms(ctx context.Context, program string, p Platform, prefix string) (licence, notices File, err error) {
	licence, notices = File{Name: prefix + "LICENSE", Mode: 0o644}, File{Name: prefix + NoticesFile, Mode: 0o644}
	if licence.Content, err = os.ReadFile(filepath.Join(b.Root, "LICENSE")); err == nil {
		notices.Content, err = b.Notices(ctx, program, p)
	}
	return licence, notices, err
}
