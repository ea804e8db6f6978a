package store

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
)

// Version is the version of the stored format.
const Version = 1

// An Incarnation names one node from one loss of data to the next.
type Incarnation string

// A Marker says what a node may be counted for. The script starts a new one
// whenever the node may have lost data; every other change is made by a group.
type Marker struct {
	Replid   string
	Since    clock.NodeTime // when this incarnation began
	Virgin   bool           // it began empty, and nobody knows of an earlier one
	CaughtUp bool           // it counts for latches
	ReadyAt  clock.NodeTime // from when it counts for locks; zero until a group has said
	Terms

	revision int64
	text     string // as stored, and so unique to this revision
}

// Terms are the part of a marker that the script never reads. They outlast an
// incarnation, if the data does.
type Terms struct {
	Nodes    int           `json:"nodes,omitempty"`    // the size of the namespace's list
	Lease    time.Duration `json:"lease,omitempty"`    // the namespace's; zero before its first start
	Proposed time.Duration `json:"proposed,omitempty"` // the lease of the first client to come
	Founders []Incarnation `json:"founders,omitempty"` // those that needed no sit-out
	Members  []Incarnation `json:"members,omitempty"`  // the last full list that a group saw
	Retired  []Departure   `json:"retired,omitempty"`  // those that others have replaced
}

// A Departure records that an incarnation is no longer a member.
type Departure struct {
	Who Incarnation    `json:"who"`
	At  clock.NodeTime `json:"at"` // on the clock of the node that holds the record
}

// Incarnation returns the name of the incarnation that m describes.
func (m *Marker) Incarnation() Incarnation {
	return Incarnation(fmt.Sprintf("%.12s-%d", m.Replid, m.Since))
}

// Ready reports whether the node's sit-out is over at now.
func (m *Marker) Ready(now clock.NodeTime) bool { return m.ReadyAt != 0 && m.ReadyAt <= now }

func parseMarker(text, terms string) (Marker, error) {
	s := scanner{rest: text + " "}
	version := s.number(' ')
	if !s.bad && version > Version {
		return Marker{}, fmt.Errorf("%w: the namespace is stored in format %d, and this release knows only %d; upgrade quorate, or use another Namespace",
			quorum.ErrConfig, version, Version)
	}
	s.check(version == Version)
	m := Marker{text: text, Replid: s.until(' '), Since: clock.NodeTime(s.number(' ')), Virgin: s.number(' ') == 1}
	m.revision, m.CaughtUp, m.ReadyAt = s.number(' '), s.number(' ') == 1, clock.NodeTime(s.number(' '))
	s.check(len(m.Replid) == 40 && s.rest == "")
	s.check(terms == "" || json.Unmarshal([]byte(terms), &m.Terms) == nil)
	s.check(m.Lease >= 0 && m.Proposed >= 0)
	return m, s.err("the marker")
}

// Mark stores m, which is an edited copy of the node's marker. It does nothing
// if the node's marker has changed since the copy was made.
func Mark(m Marker) Op[None] {
	text := fmt.Sprintf("%d %s %d %s %d %s %d", Version, m.Replid, m.Since, digit(m.Virgin), m.revision+1, digit(m.CaughtUp), m.ReadyAt)
	terms, _ := json.Marshal(m.Terms) //nolint:errchkjson // numbers and strings always encode
	return Op[None]{Call{"mark", []string{m.text, text, string(terms)}, 1}, decodeNone}
}
