// Package release tests two promises to the users of earlier releases: what they
// have stored opens whole, and their programs and ACL rules keep working.
//
// It also runs their clients beside today's, through an upgrade.
//
// Each directory of testdata is named for a release's commit, and is frozen.
package release
