package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
)

func describeMachine() string {
	model := "unknown processor"
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpuinfo); match != nil {
		model = string(match[1])
	}
	return fmt.Sprintf("%s, %d cores, %s/%s, %s.", model, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
}

var peerModules = regexp.MustCompile(`redis|rueidis|redsync|etcd/client/v3`)

func describePeers() string {
	var versions []string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if peerModules.MatchString(module.Path) {
				versions = append(versions, strings.TrimPrefix(module.Path, "github.com/")+" "+module.Version)
			}
		}
	}
	return strings.Join(versions, ", ") + "."
}
