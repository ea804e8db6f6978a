package differential

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/script"
)

var (
	lockNames  = []string{"a", "b", "010", "%s é\xff\x00", "{x}:|;"}
	latchNames = []string{"a", "%d é\xff\x00", "{x}:|;, 1"}
	progress   = []string{"", "12 a", "0"}
	ttls       = []time.Duration{time.Millisecond, time.Second, lease, lease}
)

// expectedIDs is what every named latch expects.
var expectedIDs = []record.Element{record.Named("x"), record.Named("y é"), record.Named("1")}

func (h *history) someElements() (elements []record.Element) {
	for range pick(h, 0, 1, 1, 2, 5) {
		bundle := record.Bundle(1+h.IntN(3), script.GroupID(h.Uint64N(groups)), h.Uint64N(3))
		elements = append(elements, pick(h, bundle, record.Named(fmt.Sprint(h.IntN(5))), pick(h, expectedIDs...)))
	}
	return elements
}

func expectedSummary() (summary record.Summary) {
	for _, element := range expectedIDs {
		summary = summary.With(element)
	}
	return summary
}

// nextHeader creates the latch, or changes, advances or deletes it.
func (h *history) nextHeader(header record.Header) *record.Header {
	switch {
	case !header.Exists() || h.oneIn(8):
		header = record.Header{Round: record.Round{Generation: 1 + h.Uint64N(2)}, Count: pick(h, 1, 3, 8, record.UnknownCount), TTL: pick(h, ttls...)}
		if h.oneIn(2) {
			header.Named, header.Expected, header.Count = true, expectedSummary(), len(expectedIDs)
		}
	case h.oneIn(8):
		header = record.Header{}
	case h.oneIn(6):
		header.Outcome = record.Opened
		header.Result = record.Result{Exists: true, Of: header.Round.Number, Value: "\x00 | é\xff"}
	case h.oneIn(3):
		header.Outcome, header.Reason = record.Aborted, "50% | é\n"
	default:
		header.Round, header.Outcome, header.Past = header.Round.Next(), record.Running, header.Past.With(record.Opened)
	}
	return &header
}

func (h *history) latchRequest() request {
	name := pick(h, latchNames...)
	known := h.records[name]
	if known == nil {
		known = &record.Record{}
	}
	learn := func(r *record.Record) {
		h.records[name] = r
		h.note("latch", r.Exists())
		h.note("expired", r.Exists() && r.Expired)
		h.note("arrivals", r.Set(r.Round.Tag()).Size > 1)
		h.note("unknown id", len(r.UnknownIDs) > 0)
		h.note("refused header", r.Refused)
	}
	higher := record.Ballot{Number: known.Promised.Number + 1, Nonce: 1 + h.Uint64N(record.MaxNonce-1)}
	ballot := pick(h, higher, higher, known.Promised, known.Accepted)
	next := h.nextHeader(known.Header)
	set := known.Set(pick(h, known.Round.Tag(), next.Round.Tag()))
	arrive := ask(h, record.Arrive(name, &known.Header, h.someElements()), learn)
	declared := pick(h, nil, &known.Header)
	accept := ask(h, record.WithSets(record.Watching(record.Accept(name, ballot, next, known.Set(next.Round.Tag()))), name, declared), learn)
	return pick(h, slices.Concat(slices.Repeat([]request{arrive, arrive, accept}, 3), []request{
		ask(h, record.WithSets(record.Get(name), name, declared), learn),
		ask(h, record.WithSets(record.ReadAndRenew(name, pick(h, record.Ballot{}, ballot)), name, declared), learn),
		ask(h, record.Watching(record.ReadAndRenew(name, record.Ballot{})), learn),
		pick(h,
			ask(h, record.Unwatch(name), nil),
			ask(h, record.Relay(record.RelayRequest{Name: name, ChangedAt: h.nodes.now.Add(-pick(h, 0, time.Second))}), nil),
			ask(h, record.ChangesAmong(h.nodes.now.Add(-pick(h, 0, time.Second, lease)), latchNames), nil)),
		ask(h, record.Promise(name, ballot), learn),
		ask(h, record.Offer(name, known.Set(expectedSummary().Tag()), expectedIDs, true), nil),
		ask(h, record.Offer(name, set, h.someElements(), h.oneIn(2)), nil),
		ask(h, record.Fetch(name, set.Tag, h.IntN(3), 1+h.IntN(6)), nil),
		pick(h, ask(h, record.Forget(name, known.Promised), nil), ask(h, record.RaiseMinimumPromise(ballot), nil)),
		ask(h, record.Changes(h.nodes.now.Add(-pick(h, 0, time.Second, lease)), 1+h.IntN(3)), nil),
	})...)
}

func (h *history) mark() request {
	marker := h.marker
	marker.QuarantineEnd, marker.CaughtUp = h.nodes.now.Add(pick(h, 0, 0, time.Second)), !h.oneIn(4)
	marker.OldFormat = false
	marker.ListSize = 3
	marker.Lease = lease
	marker.TokenSeed = pick(h, 0, uint64(h.nodes.now.Add(lease)))
	return ask(h, script.WriteMarker(marker), nil)
}

func (h *history) maintenanceRequest() request {
	turnPage := func(page script.Page) {
		h.cursor = page.Next
		h.note("second page", page.Next != "")
	}
	return pick(h,
		pick(h, ask(h, script.Ping(), nil), ask(h, script.FindOldClient(""), nil)),
		ask(h, script.Check(record.IndexKey), nil),
		ask(h, script.Info(), nil),
		ask(h, script.AcquireRepair(pick(h, 0, time.Second, lease), pick(h, progress...), pick(h, progress...)), func(lease script.RepairLease) {
			h.note("progress", lease.Progress != "")
		}),
		ask(h, script.AcquireStragglerWait(pick(h, 0, time.Second, lease)), nil),
		ask(h, record.Verify(h.sets), nil),
		ask(h, script.List(pick(h, queue.Prefix, record.Prefix), h.cursor, script.MaxPage), turnPage),
		ask(h, script.Sweep(), func(swept script.Swept) {
			_, sets := record.SplitSwept(swept.Found)
			h.note("sets to verify", len(sets) > 0)
			if len(sets) > 0 {
				h.sets = sets
			}
		}))
}
