//go:build unix

package main

import (
	"os"
	"path/filepath"
	"testing"
)

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
	// asks prints nothing that its own echo at the prompt could be taken for.
	asks = `sh -c 'printf "%s? " name; read name; echo "hello $name"'`
)

// A shell is an interactive bash, with job control.
type shell struct{ *process }

func (h *host) shell() shell {
	h.t.Helper()
	sh := shell{h.with("PS1=prompt> ").startAtTerminal("bash", "--norc", "--noprofile", "--noediting", "-i")}
	sh.stdout.await("prompt> ")
	return sh
}

func (sh shell) enter(line string) { sh.send(line + "\n") }

func (sh shell) expectCode(code string) {
	sh.t.Helper()
	sh.stdout.await("prompt> ")
	sh.enter("echo code=$?.")
	sh.stdout.await("code=" + code + ".")
	sh.stdout.await("prompt> ")
}

func (sh shell) answer() {
	sh.t.Helper()
	sh.enter("world")
	sh.stdout.await("hello world")
}

func TestCommandReadsTheTerminal(t *testing.T) {
	t.Parallel()
	sh := newHost(t, 1).shell()
	for _, line := range []string{
		"quorate lock a -- " + asks,
		"quorate lock a -- " + asks + " | cat",
		"quorate lock a -- quorate lock b -- " + asks,
		`echo | quorate lock a -c 'printf "%s? " name; read name </dev/tty; echo "hello $name"'`,
		// The script that called quorate gets the terminal back.
		"(quorate lock a -- true; " + asks + ")",
		"(quorate lock a -- ./missing-interpreter; " + asks + ")",
	} {
		sh.enter(`echo '#!/no/such/shell' > missing-interpreter; chmod +x missing-interpreter; ` + line)
		sh.stdout.await("name? ")
		sh.answer()
		sh.expectCode("0")
	}
}

func TestPagerKeepsTheTerminal(t *testing.T) {
	t.Parallel()
	sh := newHost(t, 1).shell()
	sh.enter("quorate lock a -c 'echo; until test -e over; do sleep 0.05; done' | { read; " + asks + " </dev/tty; touch over; }")
	sh.stdout.await("name? ")
	sh.answer()
	sh.expectCode("0")
}

func TestPipelineInsideTheLockSharesTheTerminal(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1)
	h.write("pager", "cat; "+asks+" </dev/tty\n", 0o644)
	sh := h.shell()
	sh.enter(`quorate lock a -c '{ printf "%s? " key >&2; read key; echo "got $key"; } | sh pager'`)
	sh.stdout.await("key? ")
	sh.enter("this")
	sh.stdout.await("got this")
	sh.stdout.await("name? ")
	sh.answer()
	sh.expectCode("0")
}

func TestCtrlCEndsTheCommandAndTheScript(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1)
	h.write("script", "quorate lock a -- "+asks+"\ntouch carried-on\n", 0o644)
	sh := h.shell()
	sh.enter("bash script")
	sh.stdout.await("name? ")
	sh.send(ctrlC)
	sh.expectCode("130")

	holder := h.hold("a")
	sh.enter("bash script")
	sh.stdout.await("waiting for a")
	sh.send(ctrlC)
	sh.expectCode("130")
	_, err := os.Stat(filepath.Join(h.dir, "carried-on"))
	if err == nil {
		t.Error("the script carried on after Ctrl-C")
	}
	holder.release()
}

func TestCtrlZSuspendsAndFgResumes(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1)
	sh := h.shell()
	for _, pipe := range []string{"", " | cat"} {
		sh.enter("quorate lock a -- " + asks + pipe)
		sh.stdout.await("name? ")
		sh.send(ctrlZ)
		sh.stdout.await("Stopped")
		sh.stdout.await("prompt> ")
		h.run(1, "lock", "-n", "a", "true")
		sh.enter("fg")
		sh.answer()
		sh.expectCode("0")
	}
}

// sendCtrlZToALateReader locks for a script that does not stop for a Ctrl-Z, and then reads the
// terminal. Its output goes where the redirection says.
func sendCtrlZToALateReader(t *testing.T, redirection string) shell {
	t.Helper()
	h := newHost(t, 1)
	h.write("script", `trap 'suspended=yes' TSTP; echo ready >&2
until [ "$suspended" ]; do :; done
read name; echo "hello $name" >&2
`, 0o644)
	sh := h.shell()
	sh.enter("quorate lock a -- sh script " + redirection)
	sh.stdout.await("ready")
	sh.send(ctrlZ)
	return sh
}

// In a pipeline, a command's first read of the terminal stops it.
func TestCtrlZSuspendsAPipelineWhoseCommandIsJustAskingForTheTerminal(t *testing.T) {
	t.Parallel()
	sh := sendCtrlZToALateReader(t, "| cat")
	sh.stdout.await("Stopped")
	sh.stdout.await("prompt> ")
	sh.enter("fg")
	sh.answer()
	sh.expectCode("0")
}

func TestLoneCommandThatIgnoresCtrlZStillGetsTheTerminal(t *testing.T) {
	t.Parallel()
	sh := sendCtrlZToALateReader(t, "> log")
	sh.stdout.await("^Z")
	sh.answer()
	sh.expectCode("0")
}

func TestBackgroundCommandStopsForInput(t *testing.T) {
	t.Parallel()
	sh := newHost(t, 1).shell()
	sh.enter("set -b; quorate lock a -- " + asks + " &")
	sh.stdout.await("Stopped")
	sh.enter("fg")
	sh.answer()
	sh.expectCode("0")
}

func TestSuspendedCommandDoesNotResumeWithoutTheLock_L1(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3, shortLease)
	sh := h.shell()
	sh.enter("quorate lock a -- " + asks)
	sh.stdout.await("name? ")
	sh.send(ctrlZ)
	sh.stdout.await("prompt> ")
	h.run(0, "lock", "a", "true")
	sh.enter("fg")
	sh.stdout.await("quorate: stopped sh")
	sh.expectCode("75")
}

func TestTerminalWithoutAShell(t *testing.T) {
	t.Parallel()
	p := newHost(t, 1).startAtTerminal(binary, "lock", "a", "-c", "echo ready; read line; echo got $line; read line")
	p.stdout.await("ready")
	p.send(ctrlZ) // nobody could undo a suspension
	p.stdout.await("^Z")
	p.send("this\n")
	p.stdout.await("got this")
	p.send(ctrlC)
	p.expect(130)
}

func TestWaitsShowProgressAtATerminal(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3)
	holder := h.hold("--identity", "alice\x1b[2J", "a")
	h.startAtTerminal(binary, "lock", "-n", "a", "true").expect(1).stdout.has("a is busy: held by alice")
	p := h.startAtTerminal(binary, "lock", "a", "true")
	p.stdout.await(`waiting for a: held by alice\x1b[2J`)
	holder.release()
	p.expect(0).stdout.lacks("\x1b", "\n")

	h.run(0, "latch", "create", "ready", "--ids", "db,api")
	p = h.startAtTerminal(binary, "latch", "wait", "ready")
	p.stdout.await("0 of 2 arrived, missing api, db")
	h.run(0, "latch", "arrive", "ready", "api")
	p.stdout.await("1 of 2 arrived, missing db")
	h.run(0, "latch", "arrive", "ready", "db")
	p.expect(0).stdout.has("ready: open, 2 of 2 arrived")
}
