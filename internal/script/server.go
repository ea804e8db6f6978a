package script

import (
	"math/rand/v2"
	"strings"
)

// farFuture is the year 2200 in milliseconds. A script that may not call TIME asks how far off that is.
const farFuture = "7258118400000"

// A replication id that a group has made up is so many random digits, and then substituteSuffix.
const randomDigits = 16

var substituteSuffix = strings.Repeat("0", replidSize-randomDigits)

// NewSubstituteReplid makes up a replication id for one node, for Batch.SubstituteReplid.
func NewSubstituteReplid() string {
	return string(AppendHex(nil, rand.Uint64(), randomDigits)) + substituteSuffix
}
