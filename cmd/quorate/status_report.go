package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/quorate/quorate/node"
)

type statusReport struct {
	Namespace    string       `json:"namespace,omitempty"`
	LeaseSeconds float64      `json:"lease_seconds,omitempty"`
	Quorum       bool         `json:"quorum"`
	Safe         bool         `json:"safe"` // every node is in service
	Spare        int          `json:"spare"`
	Nodes        []nodeReport `json:"nodes"`
	Error        string       `json:"error,omitempty"` // why there are no nodes to show
}

type nodeReport struct {
	Addr             string    `json:"addr"`
	Primary          string    `json:"primary,omitempty"`
	Reachable        bool      `json:"reachable"`
	InService        bool      `json:"in_service"`
	Retired          bool      `json:"retired"`
	RoundTripSeconds float64   `json:"round_trip_seconds,omitempty"`
	SitsOutUntil     time.Time `json:"sits_out_until,omitzero"`
	Version          string    `json:"version,omitempty"`
	Error            string    `json:"error,omitempty"`
	Warnings         []string  `json:"warnings,omitempty"`
}

func newStatusReport(status node.Status) *statusReport {
	r := &statusReport{
		Namespace:    status.Namespace,
		LeaseSeconds: status.Lease.Seconds(),
		Quorum:       status.Spare >= 0,
		Safe:         true,
		Spare:        status.Spare,
	}
	for _, n := range status.Nodes {
		r.Safe = r.Safe && n.InService
		r.Nodes = append(r.Nodes, nodeReport{
			Addr:             n.Addr,
			Primary:          n.Primary,
			Reachable:        n.Reachable,
			InService:        n.InService,
			Retired:          n.Retired,
			RoundTripSeconds: n.RoundTrip.Seconds(),
			SitsOutUntil:     n.SitsOutUntil,
			Version:          n.Version,
			Error:            nodeErrorText(n.Err),
			Warnings:         n.Warnings,
		})
	}
	return r
}

// location is the node's name, and its primary if it has one.
func (n nodeReport) location() string {
	if n.Primary == "" {
		return n.Addr
	}
	return n.Addr + " (primary " + n.Primary + ")"
}

func (n nodeReport) state() string {
	left := time.Until(n.SitsOutUntil)
	switch {
	case n.InService:
		return "in service"
	case replaced(n.Retired, n.SitsOutUntil):
		return "retired"
	case n.Retired:
		return "provisionally retired"
	case !n.Reachable:
		return "unreachable"
	case left > 0:
		return "in quarantine for " + formatSeconds(left.Seconds())
	}
	return "out of service"
}

// outOfService names the nodes that are not in service.
func (r *statusReport) outOfService() string {
	if r.Error != "" {
		return r.Error
	}
	var absent []string
	for _, n := range r.Nodes {
		if !n.InService {
			absent = append(absent, n.Addr+" "+n.state())
		}
	}
	return strings.Join(absent, ", ")
}

// causes says why each node that is out of service is so.
func (r *statusReport) causes() string {
	var causes []string
	for _, n := range r.Nodes {
		if !n.InService {
			causes = append(causes, n.Addr+": "+n.Error)
		}
	}
	return strings.Join(causes, "; ")
}

func (r *statusReport) writeText(w io.Writer) {
	if r.Error != "" {
		return // it goes to standard error
	}
	row(w, "NODE", "STATE", "ROUND TRIP", "VERSION")
	serving := 0
	for _, n := range r.Nodes {
		roundTrip := "-"
		if n.Reachable {
			roundTrip = formatSeconds(n.RoundTripSeconds)
		}
		if n.InService {
			serving++
		}
		row(w, n.location(), n.state(), roundTrip, cmp.Or(n.Version, "-"))
	}
	row(w)
	for _, n := range r.Nodes {
		if n.Error != "" {
			row(w, n.Addr+": "+n.Error)
		}
		for _, warning := range n.Warnings {
			row(w, n.Addr+": warning: "+warning)
		}
	}
	margin := fmt.Sprintf("%d more may fail", r.Spare)
	switch {
	case !r.Quorum:
		margin = "no quorum"
	case r.Spare == 0:
		margin = "none may fail"
	}
	lease := time.Duration(r.LeaseSeconds * float64(time.Second)).Round(time.Millisecond)
	row(w, fmt.Sprintf("namespace %s, lease %s: %d of %d in service, %s",
		r.Namespace, formatDuration(lease), serving, len(r.Nodes), margin))
}
