package store

import (
	"fmt"
	"strings"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
)

// Grants are the ACL rules that a user needs besides the namespace's keys and channels.
const Grants = "+eval +evalsha +subscribe +ping +select +info +time +publish +unlink " +
	"+hget +hmget +hset +hdel +hscan +zadd +zrem +zcard +zcount +zmscore +zrange +zrangebyscore"

// remedies lists the refusals that no retry can heal. They are told by their
// text, because Redis wraps those that occur in a script, each version in its
// own way.
var remedies = []struct {
	signs  []string
	remedy string
}{
	{[]string{"WRONGPASS", "NOAUTH", "unauthenticated", "invalid password", "without any password configured", "no password is set"},
		"check the user name and password"},
	{[]string{"NOPERM", "The user executing the script", "ACL failure"},
		"grant the user the keys ~{NAMESPACE}:*, the channels &{NAMESPACE}:* and " + Grants},
	{[]string{"DB index is out of range", "SELECT is not allowed"}, "choose a database that the server has"},
	{[]string{"MOVED "}, "the server is part of a Cluster, so pass a ClusterClient in Config.Clients"},
	{[]string{"DENIED "}, "the server is in protected mode, so give it a password"},
	{[]string{"unknown command", "Unknown Redis command"}, "use Redis 6.2 or later, with no command renamed"},
	{[]string{"tls: ", "x509: "}, "check the TLS settings and certificates"},
}

// Explain marks an error from a node as ErrConfig or ErrDamaged if it is one,
// and says what to do.
func Explain(err error) error {
	text := err.Error()
	if text == "DAMAGED" || strings.HasSuffix(text, ": DAMAGED") {
		return damaged("the stored value")
	}
	if strings.Contains(text, "WRONGTYPE") {
		return damaged("the type of a key")
	}
	for _, r := range remedies {
		for _, sign := range r.signs {
			if strings.Contains(text, sign) {
				// An unknown command is echoed with its arguments, which may be a password.
				text, _, _ = strings.Cut(text, ", with args beginning")
				return fmt.Errorf("%w: %s; %s", quorum.ErrConfig, strings.TrimSuffix(text, "."), r.remedy)
			}
		}
	}
	return err
}

func damaged(what string) error {
	return fmt.Errorf("%w: %s is not as quorate writes it; delete the namespace's keys on this node, and it will rejoin", quorum.ErrDamaged, what)
}
