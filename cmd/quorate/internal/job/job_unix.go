//go:build unix

package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const defaultShell = "/bin/sh"

var interrupts = []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT}

// A Job is a command and its children, in a process group of their own.
type Job struct {
	events   chan os.Signal
	guard    *guard
	terminal *terminal // nil without a controlling terminal
	pid      int       // of the command, and so of its group

	wantsTerminal bool // the command gets the terminal whenever we have it
	stopped       bool
	suspending    bool // a TSTP was passed on
	exited        bool
	status        unix.WaitStatus
	tookInterrupt bool
}

// Shell returns the arguments that run script in the user's shell.
func Shell(script string) []string {
	return []string{cmp.Or(os.Getenv("SHELL"), defaultShell), "-c", script}
}

// Start runs the command on this process's standard streams. The job is killed
// at killAt, even if this process is stopped then, and when this process dies.
func (j *Job) Start(argv, env []string, killAt time.Time) error {
	var err error
	adoptOrphans()
	j.guard, err = startGuard()
	if err != nil {
		return fmt.Errorf("cannot start the command's guard: %w", err)
	}
	signal.Notify(j.events,
		unix.SIGCHLD, unix.SIGCONT, unix.SIGTSTP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH)

	attr := &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true}}
	dieWithParent(attr.Sys)
	j.terminal = openTerminal()
	if j.terminal != nil {
		// In a pipeline the terminal may be a pager's, so there the command
		// gets it only once it has been stopped for using it.
		j.wantsTerminal = isTerminal(os.Stdin) && isTerminal(os.Stdout)
		attr.Sys.Foreground = j.wantsTerminal && j.terminal.belongsTo(ownGroup())
		attr.Sys.Ctty = j.terminal.fd
	}
	j.pid, err = spawn(argv, attr)
	if err == nil {
		j.KillAt(killAt)
	}
	if j.terminal != nil {
		// Taking the terminal back would stop us. Ignored any sooner, the command would inherit it.
		signal.Ignore(unix.SIGTTOU)
	}
	if err != nil {
		if attr.Sys.Foreground {
			j.terminal.giveTo(ownGroup())
		}
		return &StartError{Command: argv[0], Err: err}
	}
	return nil
}

// KillAt moves the time that Start was given.
func (j *Job) KillAt(t time.Time) { j.guard.schedule(j.pid, t) }

// Handle passes a signal on to the job, or takes note of a change in it.
func (j *Job) Handle(event os.Signal) {
	sig := event.(syscall.Signal)
	switch sig {
	case unix.SIGCHLD:
	case unix.SIGCONT:
		j.resume()
	case unix.SIGTSTP:
		j.suspending = true
		j.signal(sig)
	case unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT:
		j.signal(sig)
		if j.stopped {
			j.resume()
		}
	default:
		j.signal(sig)
	}
	j.reap()
}

// Terminate asks the job to end, and wakes it in case it is stopped.
func (j *Job) Terminate() {
	j.signal(unix.SIGTERM)
	j.resume()
}

// Kill ends the job.
func (j *Job) Kill() { j.signal(unix.SIGKILL) }

// Exited reports whether the command itself has ended, and with what exit
// code: its own, or 128 plus the signal that killed it.
func (j *Job) Exited() (code int, exited bool) {
	if j.status.Signaled() {
		return 128 + int(j.status.Signal()), j.exited
	}
	return j.status.ExitStatus(), j.exited
}

// Gone reports whether the command and all its children have ended.
func (j *Job) Gone() bool {
	return j.exited && errors.Is(unix.Kill(-j.pid, 0), unix.ESRCH)
}

// TookInterrupt reports whether the command died of a Ctrl-C that, because it
// had the terminal, reached nobody else.
func (j *Job) TookInterrupt() bool { return j.tookInterrupt }

// Close takes the terminal back and stops guarding what is left of the job.
// Signals stay caught, so that none cuts the caller's cleaning up short.
func (j *Job) Close() {
	if j.guard != nil {
		j.guard.dismiss()
	}
	if j.terminal != nil {
		j.reclaimTerminal()
		j.terminal.close()
	}
}

// signal fails only if nobody is left whom we may signal, and nothing can be done about that.
func (j *Job) signal(sig syscall.Signal) { _ = unix.Kill(-j.pid, sig) }

// reap collects every child that has changed: the command, the orphans that
// we adopted, and a guard that somebody killed.
func (j *Job) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case pid <= 0:
			return
		case status.Stopped():
			if pid == j.pid {
				j.followStop(status.StopSignal())
			}
		case pid == j.pid:
			j.followExit(status)
		case pid == j.guard.pid:
			j.guard.reaped = true
		}
	}
}

func (j *Job) followExit(status unix.WaitStatus) {
	j.exited = true
	j.status = status
	hadTerminal := j.reclaimTerminal()
	interrupted := status.Signaled() && status.Signal() == unix.SIGINT
	j.tookInterrupt = hadTerminal && interrupted
}

// followStop stops our own group along with the command, because that is the
// group that the user's shell watches.
func (j *Job) followStop(sig syscall.Signal) {
	j.stopped = true
	asksForTerminal := sig == unix.SIGTTIN || sig == unix.SIGTTOU
	// A Ctrl-Z has stopped the rest of the pipeline, and the shell waits for us to stop too.
	pipelineIsStopped := j.suspending && inPipeline()
	switch {
	case j.terminal == nil:
	case asksForTerminal && !pipelineIsStopped:
		j.wantsTerminal = true
		if j.terminal.belongsTo(ownGroup()) || j.terminal.belongsTo(j.pid) {
			j.resume()
		} else {
			_ = unix.Kill(0, unix.SIGTTIN)
		}
	case !j.suspending && !j.terminal.belongsTo(j.pid):
		// Somebody else stopped it, and will continue it.
	case ownGroup() == ownSession():
		j.resume() // there is no shell that could continue us
	default:
		j.reclaimTerminal()
		_ = unix.Kill(0, unix.SIGSTOP) // Go cannot give TSTP its default action back
	}
}

func (j *Job) resume() {
	needsTerminal := j.wantsTerminal && !j.exited
	if needsTerminal && j.terminal.belongsTo(ownGroup()) {
		j.terminal.giveTo(j.pid)
	}
	j.stopped = false
	j.suspending = false
	j.signal(unix.SIGCONT)
}

// reclaimTerminal reports whether the command had the terminal.
func (j *Job) reclaimTerminal() bool {
	if j.terminal == nil || j.pid == 0 {
		return false
	}
	had := j.terminal.belongsTo(j.pid)
	if had {
		j.terminal.giveTo(ownGroup())
	}
	return had
}
