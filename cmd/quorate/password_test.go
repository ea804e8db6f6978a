//go:build unix

package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/quorate/quorate/internal/testkit/site"
)

// newHostWithPassword has one server, whose user "deploy" has the password in the file "secret".
func newHostWithPassword(t *testing.T, env ...string) *host {
	t.Helper()
	user := []string{"--user", "deploy", "on", ">sesame", "~*", "&*", "+@all"}
	h := newHostOn(site.New(t, site.Options{Nodes: 1, Real: true, ServerArgs: user}))
	h = h.with(append(env, "QUORATE_USERNAME=deploy", "QUORATE_PASSWORD_FILE=secret")...)
	h.write("secret", "sesame\n", 0o600)
	h.run(0, "init")
	return h
}

// setPassword changes the password on the server, and drops the user's connections.
func (h *host) setPassword(password string) {
	h.t.Helper()
	admin := h.nodes.Admin(0)
	site.Must(h.t, admin.Do(h.t.Context(), "ACL", "SETUSER", "deploy", "resetpass", ">"+password).Err())
	site.Must(h.t, admin.Do(h.t.Context(), "CLIENT", "KILL", "USER", "deploy").Err())
}

// awaitRenewal waits until the session of the lock's holder has been renewed.
func (h *host) awaitRenewal() {
	h.t.Helper()
	sessions := func() []string {
		found, _ := h.nodes.Admin(0).HScan(h.t.Context(), "{quorate}:state", 0, "s:*", 1000).Val()
		return found
	}
	before := sessions()
	site.Eventually(h.t, "the lease is renewed", func() bool { return !slices.Equal(sessions(), before) })
}

func TestPasswordFilesAsEditorsWriteThem(t *testing.T) {
	t.Parallel()
	h := newHostWithPassword(t)
	for _, content := range []string{
		"sesame", "sesame\n   \n", "\n \t\nsesame\r\n \r\n\r\n", "\ufeffsesame\r\n", "\ufeff\r\nsesame\n ",
	} {
		h.write("secret", content, 0o600)
		h.run(0, "ls")
	}
	for content, hint := range map[string]string{
		"sesame  \n": "trailing spaces", "sesame\t\r\n \n": "trailing spaces", " sesame": "leading spaces",
		"sesame\nsesame2\n": "several lines", " \n\t\n": "is empty", "sesame2": "WRONGPASS",
	} {
		h.write("secret", content, 0o600)
		p := h.run(78, "ls")
		p.stderr.has("password file secret", hint)
		p.stderr.lacks("sesame")
	}
	h.setPassword("sesame  ")
	h.write("secret", "sesame  \n \n", 0o600)
	h.run(0, "ls")
}

func TestPasswordFromAPipeIsReadOnce(t *testing.T) {
	t.Parallel()
	h := newHostWithPassword(t)
	h.startProgram("sh", "-c", "mkfifo pipe; echo sesame > pipe & quorate lock --password-file pipe a true").expect(0).quiet()
}

func TestJobOutlivesAPasswordRotation(t *testing.T) {
	t.Parallel()
	h := newHostWithPassword(t, shortLease)
	holder := h.hold("a")

	h.write("secret", "sesame2\n", 0o600)
	h.setPassword("sesame2")
	h.awaitRenewal()

	h.write("secret", "", 0o600)
	h.setPassword("sesame2")
	h.awaitRenewal()

	site.Must(t, os.Remove(filepath.Join(h.dir, "secret")))
	h.setPassword("sesame2")
	h.awaitRenewal()

	holder.release()
	holder.stderr.is("")
}

func TestJobThatLosesItsPasswordNamesTheFile(t *testing.T) {
	t.Parallel()
	h := newHostWithPassword(t, shortLease)
	holder := h.hold("a")
	h.setPassword("sesame2")
	holder.expect(75).stderr.has("WRONGPASS", "password file secret")
	holder.stderr.lacks("sesame")
}
