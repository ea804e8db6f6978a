package script

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/internal/errs"
)

// ACLRules are those that a user needs besides the namespace's keys and channels.
const ACLRules = "+eval +evalsha +subscribe +ping +select +info +time +publish +unlink " +
	"+hget +hmget +hset +hdel +hscan +zadd +zrem +zcard +zcount +zmscore +zrange +zrangebyscore"

// ClusterACLRules are those that it needs in a Cluster as well. A go-redis ClusterClient needs more.
const ClusterACLRules = "+cluster|slots"

// The texts by which the versions of Redis refuse a command.
var (
	aclDenials      = []string{"NOPERM", "The user executing the script", "ACL failure"}
	unknownCommands = []string{"unknown command", "Unknown Redis command"}
)

// IsUnknownCommand reports whether err is a server's reply that it has no such command.
func IsUnknownCommand(err error) bool {
	return !isFromCredentials(err) && containsAny(err.Error(), unknownCommands)
}

func containsAny(text string, signs []string) bool {
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(text, sign) })
}

// remedies lists the refusals that no retry can heal. They are told by their
// text, because Redis wraps those that occur in a script, each version in its
// own way.
var remedies = []struct {
	substrings []string
	remedy     string
	atLogin    bool
}{
	{substrings: []string{raisedNoReplid},
		remedy: "a failover or a stale snapshot is noticed by the master_replid, so use a Redis or Valkey " +
			"and grant the user +info, or " + assumeRemedy},
	{substrings: []string{raisedNoTime},
		remedy: "leases need the server's time, so grant the user +time, or " + assumeRemedy},
	{substrings: []string{raisedNoClock},
		remedy: "leases need the server's time, so grant the user +time, or use another server"},
	{substrings: []string{raisedNotAtomic},
		remedy: "two clients could both get a lock, so use another server"},
	{substrings: []string{"NOAUTH", "unauthenticated"},
		remedy: "the server wants a password, so check the user name and password", atLogin: true},
	{substrings: []string{"WRONGPASS", "invalid password", "without any password configured", "no password is set"},
		remedy: "check the user name and password", atLogin: true},
	{substrings: aclDenials,
		remedy: "grant the user the keys ~{NAMESPACE}:*, the channels &{NAMESPACE}:* and " + ACLRules +
			"; in a Cluster also " + ClusterACLRules + ", and with Shards ~{NAMESPACE%shard* and &{NAMESPACE%shard*"},
	{substrings: []string{"DB index is out of range", "SELECT is not allowed"},
		remedy: "choose a database that the server has"},
	{substrings: []string{"MOVED "},
		remedy: "the server is part of a Cluster, so list that once, as redis+cluster://host:port?addr=host:port, " +
			"or pass a ClusterClient in Config.Clients"},
	{substrings: []string{"CROSSSLOT "},
		remedy: keysRemedy},
	{substrings: []string{"DENIED "},
		remedy: "the server is in protected mode, so give it a password", atLogin: true},
	{substrings: unknownCommands,
		remedy: "use Redis 6.2 or later, with no command renamed"},
	{substrings: []string{"tls: ", "x509: "},
		remedy: "check the TLS settings and certificates", atLogin: true},
}

// The words that the script raises as errors.
const (
	raisedDamaged     = "DAMAGED"
	raisedOutOfMemory = "OOM" // as Redis's own error starts
)

// These start the script's own errors about what a server lacks.
const (
	raisedNoReplid  = "NOREPLID "
	raisedNoTime    = "NOTIME "
	raisedNoClock   = "NOCLOCK "
	raisedNotAtomic = "NOTATOMIC "
)

// withoutRaisedWords removes those, which tell a user nothing.
var withoutRaisedWords = strings.NewReplacer(raisedNoReplid, "", raisedNoTime, "", raisedNoClock, "", raisedNotAtomic, "")

const (
	assumeRemedy = "set Config.AssumeNoRollback (--assume-no-rollback) if this server never goes back to older data"
	keysRemedy   = "a hook of the client may only put one and the same prefix before all keys"
)

var (
	// ErrFull is the refusal of a node that is over maxmemory.
	ErrFull = fmt.Errorf("%w: OOM, as it has reached maxmemory", ErrRefused)

	// errUndeclared reaches a caller only if the keys were declared all the same.
	errUndeclared = fmt.Errorf("%w: the script does not get its keys as they were sent; %s",
		errs.ErrConfig, keysRemedy)
)

// A LoginError is an ErrConfig about passwords or certificates. Those are rotated
// under running clients, so one that has been let in before can wait it out.
type LoginError struct{ Cause error }

func (e *LoginError) Error() string { return fmt.Sprintf("%v: %v", errs.ErrConfig, e.Cause) }

// Is makes it an ErrConfig.
func (e *LoginError) Is(target error) bool { return target == errs.ErrConfig }

// A CredentialsError is the text of an error from Config.Credentials. Neither what
// that wraps nor its words may pass for the state of the node or the group.
type CredentialsError string

func (e CredentialsError) Error() string { return "no password from Config.Credentials: " + string(e) }

func isFromCredentials(err error) bool {
	_, ok := errors.AsType[CredentialsError](err)
	return ok
}

// A ReplicaError is the refusal of a server that follows another.
type ReplicaError struct {
	Primary string // its address
	Replid  string
}

func (e *ReplicaError) Error() string {
	return fmt.Sprintf("%v: READONLY, as it is a replica of %s", ErrRefused, e.Primary)
}

// Is makes it an ErrRefused.
func (e *ReplicaError) Is(target error) bool { return target == ErrRefused }

var replicaRefusal = regexp.MustCompile(`READONLY it is a replica of (\S*), with the replication id (\S*)`)

// Explain marks an error from a node as ErrConfig, ErrDamaged or ErrRefused if it
// is one, and says what to do.
func Explain(err error) error {
	text := err.Error()
	switch {
	case isFromCredentials(err):
		return err
	case raised(text, raisedDamaged):
		return Damaged("the stored value")
	case raised(text, raisedOutOfMemory):
		return ErrFull
	case strings.Contains(text, "WRONGTYPE"):
		return Damaged("the type of a key")
	}
	replica := replicaRefusal.FindStringSubmatch(text)
	if replica != nil {
		return &ReplicaError{Primary: replica[1], Replid: replica[2]}
	}
	for _, r := range remedies {
		if !containsAny(text, r.substrings) {
			continue
		}
		// An unknown command is echoed with its arguments, which may be a password.
		text, _, _ = strings.Cut(text, ", with args beginning")
		cause := fmt.Errorf("%s; %s", strings.TrimSuffix(withoutRaisedWords.Replace(text), "."), r.remedy)
		if r.atLogin {
			return &LoginError{Cause: cause}
		}
		return fmt.Errorf("%w: %w", errs.ErrConfig, cause)
	}
	return err
}

// raised reports whether text is the script's error of the given word.
func raised(text, word string) bool { return text == word || strings.HasSuffix(text, ": "+word) }

// Damaged returns the error for a stored value that cannot be read.
func Damaged(what string) error {
	return fmt.Errorf("%w: %s is not as quorate writes it; delete the namespace's keys on this node, and it will rejoin",
		errs.ErrDamaged, what)
}
