package script

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
)

// Version is the version of the stored format.
const Version = 2

const (
	replidSize  = 40
	maxTimeSize = 16 // digits of a time in microseconds
	// metadataField is the field of the hash that holds the marker's Metadata.
	metadataField = "terms"
)

// An Incarnation names one node from one loss of data to the next.
type Incarnation string

// Precedes reports whether other is a later incarnation of the same server process.
func (i Incarnation) Precedes(other Incarnation) bool {
	process, since, _ := strings.Cut(string(i), "-")
	otherProcess, otherSince, _ := strings.Cut(string(other), "-")
	order := cmp.Or(len(since)-len(otherSince), strings.Compare(since, otherSince)) // as numbers
	return process == otherProcess && order < 0
}

// A Marker says what a node may be counted for. The script starts a new one
// whenever the node may have lost data; every other change is made by a group.
type Marker struct {
	OldFormat     bool           // the node has format 1: it is not upgraded yet, or has only just begun empty
	Replid        string         // the server's replication id, which a restart or a failover changes
	Since         clock.NodeTime // when this incarnation began
	Fresh         bool           // it began empty, and has neither started a namespace nor joined one
	CaughtUp      bool           // it counts for latches
	QuarantineEnd clock.NodeTime // when its quarantine ends; zero until a group has said
	Metadata

	// TokenSeed is not part of what is stored. WriteMarker raises the token counter to it.
	TokenSeed uint64
	// ForceUpgrade is not stored either. It lets WriteMarker take the node from old clients.
	ForceUpgrade bool

	revision int64
	text     string // as stored, and so unique to this revision
}

// Incarnation returns the name of the incarnation that m describes.
func (m *Marker) Incarnation() Incarnation {
	return Incarnation(fmt.Sprintf("%.12s-%d", m.Replid, m.Since))
}

// Same reports whether both were read from one revision of a node's marker.
func (m *Marker) Same(other *Marker) bool { return m.text == other.text }

// QuarantineOver reports whether the node's quarantine is over at now.
func (m *Marker) QuarantineOver(now clock.NodeTime) bool {
	return m.QuarantineEnd != 0 && m.QuarantineEnd <= now
}

func parseMarker(text, metadata string) (Marker, error) {
	s := Scanner{Rest: text + " "}
	version := s.Number(' ')
	if !s.Bad && version > Version {
		return Marker{}, fmt.Errorf("%w: the namespace is stored in format %d, and this release knows only %d; "+
			"upgrade quorate, or use another Namespace", errs.ErrConfig, version, Version)
	}
	s.Check(version == Version || version == oldVersion)

	m := Marker{text: text, OldFormat: version == oldVersion}
	m.Replid = s.Until(' ')
	m.Since = clock.NodeTime(s.Number(' '))
	m.Fresh = s.Flag(' ')
	m.revision = s.Number(' ')
	m.CaughtUp = s.Flag(' ')
	m.QuarantineEnd = clock.NodeTime(s.Number(' '))
	s.Check(s.Rest == "")
	s.Check(len(m.Replid) == replidSize)
	s.Check(strings.Trim(m.Replid, "0123456789abcdefABCDEF") == "") // or the script could not read it

	if metadata != "" {
		err := json.Unmarshal([]byte(metadata), &m.Metadata)
		s.Check(err == nil)
	}
	s.Check(m.Lease >= 0 && m.ProposedLease >= 0)
	return m, s.Err("the marker")
}

// WriteMarker stores m, which is an edited copy of the node's marker. It does nothing
// if the node's marker has changed since the copy was made.
func WriteMarker(m Marker) TypedCall[None] {
	version := Version
	if m.OldFormat {
		version = oldVersion
	}
	text := fmt.Sprintf("%d %s %d %s %d %s %d",
		version, m.Replid, m.Since, Flag(m.Fresh), m.revision+1, Flag(m.CaughtUp), m.QuarantineEnd)
	metadata, _ := json.Marshal(m.Metadata) //nolint:errchkjson // numbers and strings always encode
	write := maintenanceCall("writeMarker", 1, m.text, text, string(metadata), strconv.FormatUint(m.TokenSeed, 10))

	wasOldFormat := strings.HasPrefix(m.text, strconv.Itoa(oldVersion)+" ")
	if wasOldFormat && !m.OldFormat {
		return WithoutResult(commitUpgrade(m, write))
	}
	return WithoutResult(write)
}
