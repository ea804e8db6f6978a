package script

import (
	"embed"
	"strconv"
)

//go:embed lua
var lua embed.FS

// sharedConstants are those that any module may use.
var sharedConstants = map[string]Literal{
	"DAMAGED":          Text(raisedDamaged),
	"OUT_OF_MEMORY":    Text(raisedOutOfMemory),
	"PREFIX_SIZE":      Number(prefixSize),
	"SENDER_PREFIX":    Text(senderPrefix),
	"OLD_MARKER_START": Text(strconv.Itoa(oldVersion) + " "),
	"HASH_KEY":         Text(hashKey),
	"SINCE_FIRST":      Number(int64(len("2 ") + replidSize + len(" ") + 1)), // in the marker

	"ARG_EXPECTED_MARKER":   Number(argExpectedMarker),
	"ARG_SEQ":               Number(argSeq),
	"ARG_PREDECESSOR":       Number(argPredecessor),
	"ARG_LAST_SEQ":          Number(argLastSeq),
	"ARG_RETAINED_UNTIL":    Number(argRetainedUntil),
	"ARG_RETENTION":         Number(argRetention),
	"ARG_SENDER":            Number(argSender),
	"ARG_IDENTITY":          Number(argIdentity),
	"ARG_CHANNEL_PREFIX":    Number(argChannelPrefix),
	"ARG_SUBSTITUTE_REPLID": Number(argSubstituteReplid),
	"ARG_FIRST_CALL":        Number(argFirstCall),
}

func ownLibrary(sweepModules map[Prefix]string) Library {
	return Library{Files: lua, Constants: map[string]Literal{
		"SEQ_SIZE": Number(seqSize),

		"REPLY_HEADER_SIZE": Number(replyHeaderSize),
		"RAN":               Text(codeRan),
		"RAN_WHILE_FULL":    Text(codeRanWhileFull),
		"MARKER_CHANGED":    Text(codeMarkerChanged),
		"LATE":              Text(codeLate),
		"EARLY":             Text(codeEarly),
		"REFUSED":           Text(codeRefused),
		"LIST_PREFIX":       Text(listPrefix),
		"UNDECLARED_PREFIX": Text(undeclaredPrefix),
		"ERROR_PREFIX":      Text(errorPrefix),

		"NO_REPLID":         Text(raisedNoReplid),
		"NO_TIME":           Text(raisedNoTime),
		"NO_CLOCK":          Text(raisedNoClock),
		"NOT_ATOMIC":        Text(raisedNotAtomic),
		"ACL_DENIALS":       textList(aclDenials),
		"FAR_FUTURE":        Text(farFuture),
		"SUBSTITUTE_SUFFIX": Text(substituteSuffix + " "),

		"OLD_VERSION":     Number(oldVersion),
		"OLD_SEQ_SIZE":    Number(oldSeqSize),
		"OLD_LOCK_PREFIX": Text(oldLockPrefix),
		"SCANS_PER_PAGE":  Number(scansPerPage),
		"MAX_TIME_SIZE":   Number(maxTimeSize),
		"SCAN_SIZE":       Number(scanSize),

		"FORMAT_VERSION": Number(Version),
		"REPLID_SIZE":    Number(replidSize),
		"METADATA_FIELD": Text(metadataField),
		"REPAIR_JOB":     Text(repairJob),
		"PAGE_SIZE":      Number(MaxPage),
		"SWEEP_MODULES":  Table(sweepModules),
	}}
}
