//go:build unix && !linux

package job

import (
	"os"
	"syscall"
)

// Here the guard alone watches over the command, and init reaps its orphans.

func dieWithParent(*syscall.SysProcAttr) {}

func adoptOrphans() {}

func executable() (string, error) { return os.Executable() }
