package record

import (
	"embed"
	"fmt"
	"strings"

	"github.com/quorate/quorate/internal/script"
)

//go:embed lua
var lua embed.FS

// SweepModule is the Lua module that finds the records that have expired.
const SweepModule = repairModule

const (
	expirySize          = 15
	minimumPromiseField = "floor"
)

// Lua returns the latch's modules.
func Lua() script.Library {
	return script.Library{Prefix: "latch.", Files: lua, Constants: map[string]script.Literal{
		"PREFIX":                script.Text(Prefix),
		"SET_PREFIX":            script.Text(setPrefix),
		"INDEX_KEY":             script.Text(IndexKey),
		"MINIMUM_PROMISE_FIELD": script.Text(minimumPromiseField),

		"EXPIRY_SIZE":    script.Number(expirySize),
		"EXPIRY_FORMAT":  script.Text(fmt.Sprintf("%%0%d.0f", expirySize)),
		"NO_EXPIRY":      script.Text(strings.Repeat("0", expirySize)),
		"BALLOT_SIZE":    script.Number(ballotSize),
		"NO_BALLOT":      script.Text(Ballot{}.encode()),
		"NO_TAG":         script.Text(noTag),
		"REFUSED_PREFIX": script.Text(refusedPrefix),
		"EXPIRED_PREFIX": script.Text(expiredPrefix),

		"CHANNEL_PREFIX":          script.Text(channelPrefix),
		"WATCHERS_PREFIX":         script.Text(watchersPrefix),
		"RELAY_PREFIX":            script.Text(relayPrefix),
		"RELAYS":                  script.Number(relays),
		"NOTIFICATIONS_PER_BATCH": script.Number(NotificationsPerBatch),
		"WATCHERS_IN_RECORD":      script.Number(WatchersInRecord),
		"OVERFLOW_MARK":           script.Text(overflowMark),
		"LONGEST_WATCH":           script.Number(longestWatch.Milliseconds()),
		"PRUNE_SIZE":              script.Number(pruneSize),

		"BUNDLE_PATTERN": script.Text("^" + bundleKind + "(%d+)"), // captures its number of count-downs
		"HASH_SIZE":      script.Number(hashSize),
		"HASH_MODULUS":   script.Number(hashModulus),
	}}
}
