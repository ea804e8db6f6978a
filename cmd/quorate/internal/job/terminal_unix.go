//go:build unix

package job

import (
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A terminal is this process's controlling terminal.
type terminal struct{ fd int }

func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return &terminal{fd: fd}
}

func (t *terminal) belongsTo(group int) bool {
	foreground, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return err == nil && foreground == group
}

// giveTo fails only if the terminal or the group is gone.
func (t *terminal) giveTo(group int) { _ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) }

func (t *terminal) close() { _ = unix.Close(t.fd) }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func ownGroup() int {
	group, _ := unix.Getpgid(0) // cannot fail for the caller itself
	return group
}

func ownSession() int {
	session, _ := unix.Getsid(0) // likewise
	return session
}

// InBackground reports whether f is a terminal that another process group has.
func InBackground(f *os.File) bool {
	foreground, err := unix.IoctlGetInt(int(f.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground != ownGroup()
}

// DieOfInterrupt ends this process by SIGINT if a shell at a terminal started
// it, and otherwise returns. A shell abandons its script or loop only if Ctrl-C
// killed the command; after a mere exit code of 130, bash carries on. With
// wholeGroup, the signal also goes to those who would have had the Ctrl-C.
func DieOfInterrupt(wholeGroup bool) {
	leadsSession := ownSession() == os.Getpid()
	atTerminal := isTerminal(os.Stdin) || isTerminal(os.Stderr)
	if leadsSession || !atTerminal {
		return
	}
	target := os.Getpid()
	if wholeGroup {
		target = 0
	}
	signal.Reset(unix.SIGINT)
	if err := unix.Kill(target, unix.SIGINT); err == nil {
		time.Sleep(time.Second) // another thread may be the one to take the signal
	}
}

func inPipeline() bool {
	return slices.ContainsFunc([]*os.File{os.Stdin, os.Stdout, os.Stderr}, func(stream *os.File) bool {
		info, err := stream.Stat()
		return err == nil && info.Mode()&os.ModeNamedPipe != 0
	})
}
