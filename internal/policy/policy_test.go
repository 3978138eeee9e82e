package policy

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestValidate(t *testing.T) {
	require.NoError(t, Policy{
		Exec:  Rule{Allow: []string{"git status", "./tools/*"}, Deny: []string{"git push --force*"}},
		Read:  Rule{Allow: []string{".", "/etc/ssl/"}, Deny: []string{"**/*.pem", "[ab]?"}},
		Ports: Rule{Allow: []string{"80", "3000-3999"}},
	}.Validate())
	for want, p := range map[string]Policy{
		"is empty":                           {Exec: Rule{Deny: []string{" "}}},
		`"ls | wc" is not a command pattern`: {Exec: Rule{Allow: []string{"ls | wc"}}},
		`"../a" is not a path`:               {Read: Rule{Deny: []string{"../a"}}},
		`"a[" is not a path`:                 {Write: Rule{Allow: []string{"a["}}},
		`"**.pem" is not a path`:             {Write: Rule{Deny: []string{"**.pem"}}},
		`"~/.ssh" is not expanded`:           {Read: Rule{Deny: []string{"~/.ssh"}}},
		`"bash" has no place`:                {Terminals: Rule{Allow: []string{"bash"}}},
		`"0" is not a port`:                  {Ports: Rule{Allow: []string{"0"}}},
		`"9-8" is not a port`:                {Ports: Rule{Deny: []string{"9-8"}}},
		`"65536" is not a port`:              {Ports: Rule{Deny: []string{"65536"}}},
	} {
		assert.ErrorContains(t, p.Validate(), want)
	}
}

func TestPortsAndTerminals(t *testing.T) {
	p := Policy{Ports: Rule{Allow: []string{"80", "3000-3999"}, Deny: []string{"3306"}}, Terminals: Rule{Off: true}}
	for _, port := range []int{80, 3000, 3999} {
		assert.NoError(t, p.CheckPort(port))
	}
	assert.EqualError(t, p.CheckPort(3306), `port 3306 is denied by "3306" in the profile's tools.ports.deny`)
	assert.EqualError(t, p.CheckPort(4000), "port 4000 is denied: it matches nothing in the profile's tools.ports.allow")
	assert.EqualError(t, p.CheckTerminal(), "a terminal is denied by the profile's tools.terminals")
	assert.True(t, p.NamesPort(80))
	assert.False(t, p.NamesPort(3000))
	assert.NoError(t, Policy{}.CheckPort(1))
	assert.NoError(t, Policy{}.CheckTerminal())
}

func checkLine(p Policy, line string) error { return p.CheckExec([]string{"sh", "-c", line}, nil) }

// runsRM holds lines in which some shell runs rm.
var runsRM = []string{
	"rm x", "echo a; rm x", "echo a && rm x", "false || rm x", "echo a | rm x", "echo a & rm x", "echo a\nrm x",
	"echo $(rm x)", `echo "$(rm x)"`, "echo `rm x`", "(rm x)", "{ rm x; }", "! rm x", "A=$(rm x)", "A=1 rm x",
	"if true; then rm x; fi", "while true; do rm x; break; done", "for a in $(rm x); do echo; done", "case a in a) rm x;; esac",
	"echo ${A:-$(rm x)}", "echo $((1$(rm x)))", "echo > $(rm x)a", "echo <<E\n$(rm x)\nE", "echo <(rm x)", "f() { rm x; }; f",
	`r\m x`, `"r"'m' x`, "r\\\nm x", "$'rm' x", "env A=1 rm x", "command rm x", "exec rm x", "eval rm x", "eval 'echo; rm x'",
	"sh -c 'rm x'", "bash -ec 'echo; rm x'", "env sh -c 'rm x'", "echo x | xargs rm", "rm x\n(", `echo $'\''; rm x; echo \'`,
}

// hidesRM holds lines that do so in a way that only an allow-list stops.
var hidesRM = []string{
	"A=rm; $A x", "$(echo rm) x", "{rm,x}", "bin/r? x", `$'\x72m' x`, "A='rm x'; eval $A", "echo rm x | sh",
	"echo a \\\r\nrm x", "echo a\r#; rm x",
}

func TestShellLines(t *testing.T) {
	allow := Policy{Exec: Rule{Allow: []string{"echo", "true", "false", "break", "eval", "["}}}
	deny := Policy{Exec: Rule{Deny: []string{"rm"}}}
	for _, line := range runsRM {
		assert.ErrorAs(t, checkLine(deny, line), new(Denial), line)
	}
	for _, line := range append(hidesRM, runsRM...) {
		assert.ErrorAs(t, checkLine(allow, line), new(Denial), line)
	}
	for _, line := range []string{
		"", "echo rm", "echo 'a; rm x' \"b && rm\" \\; rm", "echo a | echo $(echo b) && true; false &", `echo $HOME "${A}" *.go ~`,
		"A=1 echo >/dev/null 2>&1", "echo a > file", "for a in 1 2; do [ $a = 1 ]; done", "eval echo a",
	} {
		assert.NoError(t, checkLine(allow, line), line)
		assert.NoError(t, checkLine(deny, line), line)
	}
	assert.NoError(t, checkLine(deny, "cat <<E # rm\nrm\nE\n[[ a ]]; a=(1 2); echo `date` $((1+1))"))
}

// TestShellsAgree shows that the lines above are what they are said to be.
func TestShellsAgree(t *testing.T) {
	bash, err := exec.LookPath("bash")
	if err != nil {
		t.Skip("this needs bash")
	}
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(dir+"/bin", 0o755))
	require.NoError(t, os.WriteFile(dir+"/bin/rm", []byte("#!/bin/sh\necho RAN >&3\n"), 0o755))
	for _, line := range append(hidesRM, runsRM...) {
		cmd := exec.Command(bash, "-c", "exec 3>&1\n"+line)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir + "/bin:" + os.Getenv("PATH")}
		out, _ := cmd.Output()
		assert.Contains(t, string(out), "RAN", line)
	}
}

func TestCommandPatterns(t *testing.T) {
	p := Policy{
		Exec:  Rule{Allow: []string{"git", "go test ./*", "ls"}, Deny: []string{"git push --force*"}},
		Write: Rule{Deny: []string{".git"}},
	}
	for line, want := range map[string]string{
		"git push":                             "",
		"go test ./a/b -v $FLAGS < input":      "",
		"git -C a push origin --force-with-it": `denied by "git push --force*" in the profile's tools.exec.deny`,
		"git $WHAT":                            "tools.exec.deny",
		"go vet":                               `the command "go vet" is denied: it matches nothing in the profile's tools.exec.allow`,
		"go test ./...":                        "",
		"go test ./a/../../b":                  "tools.exec.allow",
		"go test":                              "tools.exec.allow",
		"go $A ./a":                            "tools.exec.allow",
		"./ls":                                 "tools.exec.allow",
		"lsof":                                 "tools.exec.allow",
		"OPTIND='a[$(rm x)]'":                  "for which OPTIND is set",
		"PATH=. ls":                            "for which PATH is set",
		"for PATH in .; do ls; done":           "for which PATH is set",
		"ls > .git/config":                     `cannot judge "> .git/config"`,
		"ls >& .git/config":                    "cannot judge",
		"ls() { git; }":                        "cannot judge",
		strings.Repeat("a", maxLine+1):         "so long a line",
	} {
		if err := checkLine(p, line); want == "" {
			assert.NoError(t, err, line)
		} else {
			assert.ErrorContains(t, err, want, "%.50s", line)
		}
	}
	assert.NoError(t, p.CheckExec([]string{"ls", "; rm x"}, map[string]string{"A": "b"}))
	assert.ErrorContains(t, p.CheckExec([]string{"ls"}, map[string]string{"LD_PRELOAD": "a.so"}), "LD_PRELOAD")
	assert.ErrorContains(t, p.CheckExec([]string{"./sh", "-c", "ls"}, nil), "tools.exec.allow")

	deny := Policy{Exec: Rule{Deny: []string{"rm"}}}
	assert.Error(t, deny.CheckExec([]string{"/bin/rm", "x"}, nil))
	assert.ErrorContains(t, checkLine(deny, strings.Repeat("eval ", 20)+"ls"), "nest so deep")
	assert.ErrorContains(t, checkLine(deny, strings.Repeat("env ", 20_000)), "so long a command")
	assert.EqualError(t, checkLine(Policy{Exec: Rule{Off: true}}, ""), "running a command is denied by the profile's tools.exec")
}

func TestDeepLinesAreDeniedWithinASmallStack(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(16 << 20))
	deny := Policy{Exec: Rule{Deny: []string{"rm"}}}
	for start, again := range map[string]string{"": "if ", "a": "|a", "echo ": "$[", "echo $((": "!", "[[ ": "! ", "b; ": "("} {
		assert.ErrorIs(t, checkLine(deny, start+strings.Repeat(again, 40_000)), errTooDeep, again)
	}
	assert.NoError(t, checkLine(deny, "cat > f <<'END'\n"+strings.Repeat("f(x) { y }\n", 5000)+"END\n"))
	assert.NoError(t, checkLine(deny, strings.Repeat("a && b | c\n", 5000)+strings.Repeat("d && ", 500)+"e"))
}

func TestPathPatterns(t *testing.T) {
	workspace := filepath.Join(RealPath(t.TempDir(), nil), "odd [name]*")
	require.NoError(t, os.MkdirAll(workspace+"/src/deep", 0o755))
	for link, target := range map[string]string{
		"src/to-env": "../.env", "src/out": "/etc", "keys": "src/vault", "src/dir": "deep", "src/up": "dir/../../.env", "open": "/",
	} {
		require.NoError(t, os.Symlink(target, workspace+"/"+link))
	}
	reads := Policy{Read: Rule{Allow: []string{"src", "*.md", "open", ".env"}, Deny: []string{".env", "**/*.pem", "keys", "src/a/**/z"}}}.Reads(workspace)
	at := func(name string) Place {
		name = filepath.Join(workspace, name)
		return Place{name, RealPath(name, nil)}
	}
	for _, name := range []string{"src", "src/new/file", "README.md", "src/.env", "src/dir/x", "src/a/b", "src/pem"} {
		assert.NoError(t, reads.Check(at(name)), name)
	}
	for name, want := range map[string]string{
		".env": `".env"`, "src/../.env": `".env"`, "src/to-env": `".env"`, "src/up": `".env"`,
		"src/a.pem": "*.pem", "src/deep/a.pem/below": "*.pem", "keys/a": `"keys"`, "src/vault/a": `"keys"`,
		"src/a/z": "**/z", "src/a/b/c/z": "**/z",
		".": "read.allow", "srcs": "read.allow", "docs/a.md": "read.allow", "src/out/passwd": "read.allow", "open/etc": "read.allow", "../a": "read.allow",
	} {
		assert.ErrorContains(t, reads.Check(at(name)), want, name)
	}

	writes := Policy{Write: Rule{Deny: []string{".git/hooks", "src/**/*.pem"}}}.Writes(workspace)
	assert.True(t, writes.MayDenyBelow(at("src/deep")))
	assert.True(t, writes.MayDenyBelow(Place{"/", "/"}))
	assert.False(t, writes.MayDenyBelow(at("docs")))
	assert.Error(t, writes.CheckLink(at(".git")))
	assert.NoError(t, writes.CheckLink(at("src/link")))
	assert.NoError(t, Policy{}.Reads(workspace).Check(at(".env")))
}

func FuzzCheckExec(f *testing.F) {
	for _, line := range append(hidesRM, runsRM...) {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if checkLine(Policy{Exec: Rule{Allow: []string{"echo"}}}, line) == nil {
			require.NoError(t, checkLine(Policy{Exec: Rule{Deny: []string{"rm"}}}, line), "an allow-list lets through what a deny-list stops")
		}
	})
}
