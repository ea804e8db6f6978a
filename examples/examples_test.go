// Package examples_test builds the example programs and the README's, and runs
// them on real servers.
package examples_test

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
)

const module = "github.com/quorate/quorate"

// programs is the directory of the examples' executables.
var programs string

func TestMain(m *testing.M) {
	var err error
	programs, err = os.MkdirTemp("", "quorate-examples-")
	if err != nil {
		log.Fatal(err)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(status int) {
		_ = os.RemoveAll(programs)
		os.Exit(status)
	}))
}

// buildArgs asks for the race detector if this test has it, so that what the
// programs import is in the build cache already.
func buildArgs(output string, rest ...string) []string {
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	args := []string{"build", fmt.Sprint("-race=", race), "-buildvcs=false", "-ldflags=-s -w", "-o", output}
	return append(args, rest...)
}

var buildExamples = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", buildArgs(programs, "./...")...).CombinedOutput()
})

// example returns the executable of an example.
func example(t *testing.T, name string) string {
	t.Helper()
	output, err := buildExamples()
	if err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return filepath.Join(programs, name)
}

// namespaceOf returns the namespace that an example uses.
func namespaceOf(name string) string {
	if name == "demo" {
		return "quorate-demo"
	}
	return "quorate"
}

// sharing is the order in which the demo must print.
const sharing = `(?s)(  \w+ +is ready, and counts down\n){3}(  \w+ +starts serving\n){3}` +
	`.*(  \w+ +reads version 1\n){2}[^\n]*\n(  \w+ +has finished reading\n){2}  database +writes version 2\n` +
	`.*(  \w+ +reads version 2\n){2}[^\n]*\n(  \w+ +has finished reading\n){2}  database +writes version 3\n`

func TestExamplesOnRealServers(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"demo":     sharing + `.*1 more may fail\n$`,                                                        // A1, L1
		"startup":  `^(\w+ is ready\n){3}(\w+ is serving\n){3}$`,                                            // A1, A2
		"fanout":   `(?m)^done: \[april february january march\]$`,                                          // A4
		"pipeline": `^(extract: \w+\n){3}(transform: \w+\n){3}(load: \w+\n){3}$`,                            // A6
		"cache":    `^(refreshing prices\n)?(read today's prices\n){5}$`,                                    // O1
		"fencing":  `lost its lease: true\nits late write: stale token\nstored: the second writer's report`, // L6
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := example(t, name)
			addrs := startNodes(t)
			declare(t, addrs, namespaceOf(name))
			for i := range 2 { // what the first run leaves must not disturb the second
				output := run(t, ".", pointAt(addrs), program)
				mustMatch(t, output, want)
				if name == "cache" {
					site.Equal(t, "it refreshes", strings.Contains(output, "refreshing"), i == 0)
				}
			}
		})
	}
}

func TestDemoNeedsNoServerAndOutlivesANode(t *testing.T) {
	t.Parallel()
	output := run(t, ".", pointAt(nil), example(t, "demo"))
	mustMatch(t, output, sharing+`.*embedded-0:6379 is out of service.*0 more may fail\n$`)
}

// The module comes from a clone of the last commit, as a user's would.
func TestReadmeProgramOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../README.md")
	site.Must(t, err)
	source := regexp.MustCompile("(?s)```go\n(package main\n.*?)```").FindSubmatch(readme)
	if source == nil {
		t.Fatal("the README has no program")
	}
	dir := t.TempDir()
	site.Must(t, os.WriteFile(filepath.Join(dir, "main.go"), source[1], 0o600))

	env := servedByGit(t)
	run(t, dir, env, "go", "mod", "init", "example.com/outside")
	// Built where they already are, the dependencies come from the build cache.
	replacements := run(t, ".", nil, "go", "list", "-deps", "-f",
		"{{with .Module}}{{if not .Main}}-replace={{.Path}}={{.Dir}}{{end}}{{end}}", "../latch", "../rwlock")
	run(t, dir, env, "go", append([]string{"mod", "edit"}, strings.Split(strings.TrimSpace(replacements), "\n")...)...)
	run(t, dir, env, "go", "get", module+"/latch@HEAD", module+"/rwlock@HEAD")
	program := filepath.Join(t.TempDir(), "program.exe")
	// The fetched copy is in no cache. Without optimisation it compiles in half the time.
	const quickly = "-N -l -dwarf=false"
	run(t, dir, env, "go", buildArgs(program, "-gcflags="+quickly, "-gcflags="+module+"/...="+quickly, ".")...)

	addrs := startNodes(t)
	declare(t, addrs, "quorate")
	mustMatch(t, run(t, dir, pointAt(addrs), program), `^writing the report\nthe report is ready\n$`)
	linked := run(t, dir, env, "go", "version", "-m", program)
	mustMatch(t, linked, `dep\t`+module+`\tv`)
	for _, unwanted := range []string{"opentelemetry", "miniredis", "rapid"} {
		if strings.Contains(linked, unwanted) {
			t.Errorf("the library links %s:\n%s", unwanted, linked)
		}
	}
}

// servedByGit returns an environment in which the go command fetches the module
// from a local repository. Its module cache is a new one, so that the test
// leaves no version behind, and it fills from the real one where it can.
func servedByGit(t *testing.T) []string {
	t.Helper()
	repository := filepath.Join(t.TempDir(), "quorate.git")
	run(t, "..", nil, "git", "clone", "--quiet", "--bare", ".", repository)
	goEnv := func(name string) string { return strings.TrimSpace(run(t, ".", nil, "go", "env", name)) }
	return []string{
		"GOPRIVATE=" + module,
		"GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url." + fileURL(repository) + ".insteadOf",
		"GIT_CONFIG_VALUE_0=https://" + module,
		"GIT_ALLOW_PROTOCOL=file",
		"GOMODCACHE=" + t.TempDir(),
		"GOPROXY=" + fileURL(filepath.Join(goEnv("GOMODCACHE"), "cache", "download")) + "," + goEnv("GOPROXY"),
		"GOSUMDB=off",
		"GOWORK=off",
		"GOFLAGS=" + goEnv("GOFLAGS") + " -modcacherw -buildvcs=false",
	}
}

func fileURL(path string) string {
	return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/")
}

// startNodes returns the addresses of three new servers.
func startNodes(t *testing.T) []string {
	t.Helper()
	addrs := make([]string, 3)
	for i := range addrs {
		addrs[i] = redisproc.Start(t).Addr()
	}
	return addrs
}

func declare(t *testing.T, addrs []string, namespace string) {
	t.Helper()
	site.Must(t, node.Init(t.Context(), node.Config{Addrs: addrs, Namespace: namespace}))
}

// pointAt returns the environment that points a program at servers.
// It also spares the program the second for which the race detector sleeps at exit.
func pointAt(addrs []string) []string {
	return []string{"QUORATE_ADDRS=" + strings.Join(addrs, ","), "GORACE=atexit_sleep_ms=0"}
}

// run returns a command's standard output, and fails the test if the command fails.
func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	cmd.Stderr = &stderr
	cmd.Env = append(cmd.Environ(), env...)
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

func mustMatch(t *testing.T, output, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(output) {
		t.Errorf("the output does not match %s:\n%s", pattern, output)
	}
}
