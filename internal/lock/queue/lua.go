package queue

import (
	"embed"
	"fmt"
	"strings"

	"github.com/quorate/quorate/internal/script"
)

//go:embed lua
var lua embed.FS

// SweepModule is the Lua module that tells whether one of the lock's fields is dead.
const SweepModule = "lock.admin"

// A call counts its work on contended locks in steps, each about one command of Redis.
// The bounds keep it to a few milliseconds.
const (
	maxSteps          = 260
	maxCommandSteps   = 180 // it starts no command or review after these, so that the last has some left
	commandSteps      = 2
	notificationSteps = 2

	scanSize   = 8 // entries that are read at a time
	maxReviews = 8
	alarms     = 2 // waiters of a lock that are asked to call when it is due

	maxPages         = 64 // of one inbox, in a reply
	maxPagesSize     = 16 << 10
	maxPageDeletions = 500
)

const (
	queueIDSize = script.GroupIDSize + serialSize
	dueMark     = "!" // sorts before every queue's id
	dueDigits   = 13
)

// Lua returns the lock's modules. Their positions count from 1, as Lua's do.
func Lua() script.Library {
	states := string([]byte{stateGranted, stateHeld, stateHolderUngranted, stateWaiting, stateTombstone})
	entryPattern := fmt.Sprintf("^(%%x+):(%%x+):(%%x+)([%c%c])([%c%c])([%s])([%c%c%c])$",
		Read, Write, inUse, lingers, states, notTold, wanted, contested)

	return script.Library{Prefix: "lock.", Files: lua, Constants: map[string]script.Literal{
		"QUEUE_PREFIX":   script.Text(Prefix),
		"SESSION_PREFIX": script.Text(sessionPrefix),
		"VALUE_PREFIX":   script.Text(valuePrefix),
		"DUE_FIELD":      script.Text(duePrefix),
		"INDEX_KEY":      script.Text(IndexKey),
		"CHANNEL":        script.Text(channel),

		"ENTRY_SIZE":         script.Number(entrySize),
		"KEY_SIZE":           script.Number(keySize),
		"SERIAL_SIZE":        script.Number(serialSize),
		"GROUP_FIRST":        script.Number(ticketSize + 1),
		"GROUP_LAST":         script.Number(ticketSize + script.GroupIDSize),
		"QUEUE_ID_SIZE":      script.Number(queueIDSize),
		"VALUE_KEY_FIRST":    script.Number(maxTokenDigits + 1),
		"VALUE_KEY_LAST":     script.Number(maxTokenDigits + keySize),
		"SESSION_FIELD_SIZE": script.Number(int64(sessionFieldSize)),

		"SESSION_FIRST": script.Number(keySize + 2),
		"SESSION_LAST":  script.Number(keySize + 1 + serialSize),
		"MODE_AT":       script.Number(entrySize - 3),

		"SESSION_PATTERN": script.Text("^(%d+) (%d+) (%d+) (%d+)$"),
		"PAGE_PREFIX":     script.Text(pagePrefix),
		"SESSION_FORMAT":  script.Text("%s %.0f %d %d"),
		"PAGE_FORMAT":     script.Text(pagePrefix + "%s%d"),
		// These match from an entry's mode on. The second is for a field with nothing but a writer and waiters.
		"WAITING_WRITER_PATTERN":  script.Text(fmt.Sprintf("^%c.%c.$", Write, stateWaiting)),
		"WRITER_QUEUE_PATTERN":    script.Text(fmt.Sprintf("^%c.[%c%c].|(%%d+) (%%x+) (%%d+) 0 (%%d+) 0  $", Write, stateGranted, stateHeld)),
		"WRITER_QUEUE_FORMAT":     script.Text("%s|%s %s %s 0 %d 0  "),
		"ENTRY_PATTERN":           script.Text(entryPattern),
		"HEADER_PATTERN":          script.Text("^([^|]*)|(%d+) (%x+) (%d+) (%d+) (%d+) (%d+) (%S*) (%S*)$"),
		"NO_SESSION":              script.Text(strings.Repeat("0", serialSize)),
		"TOMBSTONE_EXPIRY_FORMAT": script.Text(fmt.Sprintf("%%0%d.0f", sentAtSize)),
		"ABOVE_ALL":               script.Text("z"), // sorts after every class and key, whatever the locale

		"DUE_MARK":   script.Text(dueMark),
		"DUE_SIZE":   script.Number(int64(len(dueMark) + dueDigits)),
		"DUE_FORMAT": script.Text(fmt.Sprintf("%s%%0%d.0f", dueMark, dueDigits)),
		"DUE_DIGITS": script.Number(dueDigits),

		"GRANTED":          script.Letter(stateGranted),
		"HELD":             script.Letter(stateHeld),
		"HOLDER_UNGRANTED": script.Letter(stateHolderUngranted),
		"WAITING":          script.Letter(stateWaiting),
		"TOMBSTONE":        script.Letter(stateTombstone),
		"LINGERS":          script.Letter(lingers),
		"IN_USE":           script.Letter(inUse),
		"NOT_TOLD":         script.Letter(notTold),
		"WANTED":           script.Letter(wanted),
		"CONTESTED":        script.Letter(contested),

		"READ":            script.Letter(Read),
		"WRITE":           script.Letter(Write),
		"KEEP_REVOCATION": script.Letter(KeepRevocation),

		"JOIN":               script.Letter(Join),
		"WAIT":               script.Letter(Wait),
		"UPGRADE":            script.Letter(Upgrade),
		"DROP":               script.Letter(Drop),
		"LAST_FLAG":          script.Letter(lastFlag),
		"RUN_HEADER_SIZE":    script.Number(runHeaderSize),
		"RUN_SIZE":           script.Number(runHeaderSize + keySize), // of one command
		"RUN_SESSION_OFFSET": script.Number(runHeaderSize - countSize - serialSize),
		"RUN_COUNT_OFFSET":   script.Number(runHeaderSize - countSize),

		"OPEN":           script.Letter(Open),
		"CLOSE":          script.Letter(Close),
		"HEARTBEAT_SIZE": script.Number(heartbeatSize),
		"TTL_SIZE":       script.Number(ttlSize),

		"DONE":          script.Letter(replyDone),
		"REVIEW_DUE":    script.Letter(replyReviewDue),
		"EXPIRED":       script.Letter(replyExpired),
		"PAGES":         script.Letter(replyPages),
		"MORE_PAGES":    script.Letter(morePages),
		"NO_MORE_PAGES": script.Letter(noMorePages),

		"STATUS_NONE":     script.Letter(statusNone),
		"STATUS_WAITING":  script.Letter(statusWaiting),
		"STATUS_REVOKED":  script.Letter(statusRevoked),
		"STATUS_DAMAGED":  script.Letter(statusDamaged),
		"UPGRADE_PENDING": script.Letter(upgradePending),
		"ALARM":           script.Letter(alarm),
		"BLOCKER":         script.Letter(blocker),

		"MAX_STEPS":          script.Number(maxSteps),
		"MAX_COMMAND_STEPS":  script.Number(maxCommandSteps),
		"COMMAND_STEPS":      script.Number(commandSteps),
		"NOTIFICATION_STEPS": script.Number(notificationSteps),
		"SCAN_SIZE":          script.Number(scanSize),
		"MAX_SEARCH":         script.Number(maxSearch),
		"MAX_REVIEWS":        script.Number(maxReviews),
		"ALARMS":             script.Number(alarms),
		"MAX_PAGES":          script.Number(maxPages),
		"MAX_PAGES_SIZE":     script.Number(maxPagesSize),
		"MAX_PAGE_DELETIONS": script.Number(maxPageDeletions),

		"LOST":             script.Text("it has lost a part of the locks' state"),
		"DRIFT":            script.Literal("1.02"), // the most by which a node's clock runs faster than a holder's
		"MAX_TTL":          script.Number(MaxTTL.Milliseconds()),
		"MAX_TOKEN_DIGITS": script.Number(maxTokenDigits),
	}}
}
