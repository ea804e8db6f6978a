package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/latch"
)

type latchState string

const (
	stateWaiting latchState = "waiting"
	stateOpen    latchState = "open"
	stateFailed  latchState = "failed"
	stateDeleted latchState = "deleted"
)

type latchReport struct {
	Name       string     `json:"name"`
	Scope      string     `json:"scope,omitempty"`
	State      latchState `json:"state"`
	Error      string     `json:"error,omitempty"`
	Round      uint64     `json:"round"`
	Count      *int       `json:"count"` // nil until the total is known
	Arrived    int        `json:"arrived"`
	Named      bool       `json:"named"`
	Missing    []string   `json:"missing,omitzero"`
	ArrivedIDs []string   `json:"arrived_ids,omitempty"`
	TTLSeconds *float64   `json:"ttl_seconds"` // nil for forever
	Deadline   time.Time  `json:"deadline,omitzero"`

	ttl time.Duration
	err error
}

func newLatchReport(info latch.Info) latchReport {
	r := latchReport{
		Name:     info.Name,
		Scope:    info.Scope,
		State:    stateWaiting,
		Error:    errorText(info.Err),
		Round:    info.Round,
		Arrived:  info.Arrived,
		Named:    info.Named,
		Deadline: info.Deadline.Round(time.Millisecond),
		ttl:      info.TTL,
		err:      info.Err,
	}
	switch {
	case info.Open:
		r.State = stateOpen
	case info.Err != nil:
		r.State = stateFailed
	}
	if info.Count >= 0 {
		r.Count = &info.Count
	}
	if info.TTL != latch.Forever {
		r.TTLSeconds = new(info.TTL.Seconds())
	}
	return r
}

// inspectLatch reports on l, and on who is missing if it has names.
func inspectLatch(ctx context.Context, l *latch.Latch) (latchReport, error) {
	info, err := l.Inspect(ctx)
	if err != nil {
		return latchReport{}, err
	}
	r := newLatchReport(info)
	if r.Named {
		r.Missing = []string{}
	}
	if r.Named && !info.Open {
		missing, err := l.Missing(ctx)
		if err != nil {
			return latchReport{}, err
		}
		r.Missing = append(r.Missing, missing...)
		r.Arrived = info.Count - len(missing) // somebody may have come between the two reads
	}
	return r, nil
}

func (r latchReport) arrivals() string {
	if r.Count == nil {
		return fmt.Sprintf("%d of an unknown number", r.Arrived)
	}
	return fmt.Sprintf("%d of %d", r.Arrived, *r.Count)
}

func (r latchReport) progress() string {
	if len(r.Missing) == 0 {
		return r.arrivals() + " arrived"
	}
	return r.arrivals() + " arrived, missing " + firstFew(r.Missing)
}

func (r latchReport) summary() string {
	if r.State == stateFailed {
		return fmt.Sprintf("%s, %s (%s)", r.State, r.progress(), r.Error)
	}
	return fmt.Sprintf("%s, %s", r.State, r.progress())
}

func (r latchReport) writeText(w io.Writer) {
	row(w, "name", r.Name)
	row(w, "state", string(r.State))
	if r.Error != "" {
		row(w, "error", r.Error)
	}
	row(w, "round", strconv.FormatUint(r.Round, 10))
	row(w, "progress", r.arrivals())
	if len(r.ArrivedIDs) > 0 {
		row(w, "arrived", strings.Join(r.ArrivedIDs, ", "))
	}
	if len(r.Missing) > 0 {
		row(w, "missing", strings.Join(r.Missing, ", "))
	}
	if r.ttl == latch.Forever {
		row(w, "ttl", "forever")
	} else {
		row(w, "ttl", formatDuration(r.ttl))
	}
	if !r.Deadline.IsZero() {
		row(w, "deadline", r.Deadline.Round(time.Second).Format(time.RFC3339))
	}
}

// A briefLatchReport has the same JSON, and a text of one line.
type briefLatchReport struct{ latchReport }

func (r briefLatchReport) writeText(w io.Writer) { row(w, r.Name+": "+r.summary()) }

// An outcomeReport is all that is known of a round that can no longer be inspected.
type outcomeReport struct {
	Name  string     `json:"name"`
	State latchState `json:"state"`
	Error string     `json:"error,omitempty"`
}

func (r outcomeReport) writeText(w io.Writer) { row(w, r.Name+": "+string(r.State)) }
