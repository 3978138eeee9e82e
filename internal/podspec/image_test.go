package podspec

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestOnlyTheRunnersOwnContainersGetNewerImages(t *testing.T) {
	// A container is its image, and then its command, or after "--" its arguments.
	pod := func(containers string) (pod corev1.PodSpec) {
		inits, others, _ := strings.Cut(containers, ";")
		for list, text := range map[*[]corev1.Container]string{&pod.InitContainers: inits, &pod.Containers: others} {
			for line := range strings.SplitSeq(text, ",") {
				command, args, _ := strings.Cut(line, "--")
				if words := strings.Fields(command); len(words) > 0 {
					*list = append(*list, corev1.Container{Image: words[0], Command: words[1:], Args: strings.Fields(args)})
				}
			}
		}
		return pod
	}
	const (
		serve     = " " + RunnerPath + " serve"
		install   = " lullwake-runner install /lullwake"
		stay      = " lullwake-runner stay"
		sidecar   = " lullwake-runner sidecar"
		installer = "/initContainers/0/image"
	)
	for name, test := range map[string]struct {
		pod, template string
		want          map[string]string
	}{
		"unchanged":                {"r1" + install + "; u1" + serve, "r1" + install + "; u2" + serve, nil},
		"installer":                {"r1" + install + "; u1" + serve, "r2" + install + "; u2" + serve, map[string]string{installer: "r2"}},
		"a new flag":               {"r1" + install + ";", "r2" + install + " -users=/users;", map[string]string{installer: "r2"}},
		"another value":            {"r1" + install + " -users /a;", "r2" + install + " -users=/b;", map[string]string{installer: "r2"}},
		"going back before a flag": {"r2" + install + " -users /users;", "r1" + install + ";", nil},
		"staying":                  {"; r1" + stay + ", u1" + serve, "; r2" + stay + ", u2" + serve, map[string]string{"/containers/0/image": "r2"}},
		"to one that stays":        {"r1" + install + " -users /users; u1" + serve, "; r2" + stay + ", u2" + serve, map[string]string{installer: "r2"}},
		"going back before stay":   {"; r2" + stay + ", u1" + serve, "r1" + install + "; u1" + serve, nil},
		"baked in":                 {"; u1" + serve, "; u2" + serve, nil},
		"baked in, on PATH":        {"; u1 lullwake-runner serve", "; u2 lullwake-runner serve", nil},
		"installer dropped":        {"r1" + install + "; u1" + serve, "; u2" + serve, nil},
		"program has moved":        {"u1 /opt/lullwake-runner install /lullwake;", "r2" + install + ";", nil},
		"another's installer":      {"pip:1 -- install x, pip:1 pip install x;", "pip:2 -- install x, pip:2 pip install x;", nil},
		"entry point": {"mirror/lullwake-runner:1 -- install /lullwake;", "r2" + install + ";",
			map[string]string{installer: "r2"}},
		"sidecar, and another order": {"git:1 git clone, r1" + install + "; u1" + serve + ", r1" + sidecar, "r2" + install + "; s2" + sidecar + ", u2" + serve,
			map[string]string{"/initContainers/1/image": "r2", "/containers/1/image": "s2"}},
	} {
		images := NewerImages(pod(test.pod), pod(test.template))
		if test.want == nil {
			assert.Empty(t, images, name)
		} else {
			assert.Equal(t, test.want, images, name)
		}
	}
}
