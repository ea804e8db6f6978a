package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"time"
)

const (
	// finalists is how many rivals are run again. The others cannot be the best,
	// and repeating them would triple the time.
	finalists = 2
	// trialGrace is how long a trial may take to connect and to report.
	trialGrace = 20 * time.Second
)

// compare races the contenders on every chosen row.
func (b *testbed) compare(ctx context.Context, opts options) ([]race, error) {
	var races []race
	for _, r := range rows {
		if !opts.rows.MatchString(r.name) {
			continue
		}
		if r.fault != nil && len(b.nodes) < 3 {
			log.Printf("%s is left out: it needs three nodes", r.name)
			continue
		}
		current := race{row: r, records: b.chooseContenders(r, opts)}
		log.Print(r.name)
		for repetition := range opts.repetitions {
			for _, rec := range current.lineUp(repetition, opts.repeatAll) {
				if err := b.attempt(ctx, r, rec, opts); err != nil {
					return nil, err
				}
			}
		}
		races = append(races, current)
	}
	return races, nil
}

func (b *testbed) chooseContenders(r row, opts options) []*record {
	var records []*record
	for _, c := range r.contenders {
		if opts.contenders.MatchString(c.name) && b.canRun(c, r) {
			records = append(records, &record{contender: c})
		}
	}
	return records
}

func (b *testbed) canRun(c contender, r row) bool {
	if c.kind == oneEtcd && b.etcd == nil {
		return false
	}
	return r.fault == nil || !c.onOneNode()
}

// lineUp says who runs in a repetition. The order alternates, so that a machine
// that drifts favours nobody.
func (r race) lineUp(repetition int, repeatAll bool) []*record {
	records := slices.Clone(r.records)
	if repetition > 0 && !repeatAll {
		leaders := fastestFirst(r.finishers(rival))
		leaders = leaders[:min(finalists, len(leaders))]
		for _, f := range r.figures() {
			leaders = append(leaders, f.against)
		}
		records = slices.DeleteFunc(records, func(rec *record) bool {
			return rec.kind != ours && !slices.Contains(leaders, rec)
		})
	}
	if repetition%2 == 1 {
		slices.Reverse(records)
	}
	return records
}

// attempt adds a trial to the record. A contender's failure goes into the record
// too; the error is for a testbed that cannot go on.
func (b *testbed) attempt(ctx context.Context, r row, rec *record, opts options) error {
	t := trial{
		Row:       r.name,
		Contender: rec.name,
		Servers:   b.servers(r.delayed),
		Duration:  opts.duration * time.Duration(max(r.stretch, 1)),
	}
	if rec.kind == ours {
		if err := b.declare(ctx, t.Servers.Namespace); err != nil {
			return err
		}
	}
	if opts.profiles != "" && rec.name == r.subject() {
		t.Profile = filepath.Join(opts.profiles, fmt.Sprintf("%s.%d.pprof", r.name, len(rec.results)))
	}
	res, faulted, err := b.runTrial(ctx, t, r.fault, rec.kind)
	if err != nil {
		rec.failures.add(failures{Errors: 1, FirstError: "the trial did not finish: " + err.Error()})
	} else {
		rec.results = append(rec.results, res)
		rec.failures.add(res.Failures)
	}
	if faulted {
		if err := r.fault.heal(b.victim()); err != nil {
			return err
		}
	}
	return b.nodes.flush(ctx)
}

// runTrial is the parent's side of the exchange described at trial.
func (b *testbed) runTrial(ctx context.Context, t trial, f *fault, k kind) (res result, faulted bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, t.Duration+trialGrace)
	defer cancel()
	child, err := childProcess(ctx, trialVariable, t)
	if err != nil {
		return res, false, err
	}
	start, inErr := child.StdinPipe()
	output, outErr := child.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return res, false, err
	}
	if err := child.Start(); err != nil {
		return res, false, err
	}
	defer func() { err = errors.Join(err, child.Wait()) }()

	messages := json.NewDecoder(output)
	if err := messages.Decode(new(bool)); err != nil {
		return res, false, err
	}
	faulted = f != nil
	if faulted {
		err = f.inject(b.victim())
	}
	b.relay.meanDelay() // leaves the warm-up out of the next one
	meter := b.meter(k, faulted)
	_, clearErr := meter.takeSlowScripts(ctx)
	serversBefore, beforeErr := meter.usage(ctx)
	relayBefore := ownCPU()
	err = errors.Join(err, clearErr, beforeErr, start.Close(), messages.Decode(new(bool)))
	relaySpent := ownCPU() - relayBefore
	delay := b.relay.meanDelay()
	serversAfter, afterErr := meter.usage(ctx)
	slow, slowErr := meter.takeSlowScripts(ctx)
	err = errors.Join(err, afterErr, slowErr, messages.Decode(&res))
	spent := serversAfter.minus(serversBefore)
	res.ServerCPU = spent.cpu
	res.ServerBytes = spent.bytes()
	res.ScriptCalls = spent.scriptCalls
	res.LongestScript = percentile(slow, 100)
	res.RelayCPU = relaySpent
	res.Delay = delay
	return res, faulted, err
}

// ourFailures fails the run if quorate was wrong, or returned an error.
func ourFailures(races []race) error {
	var errs []error
	for _, r := range races {
		for _, rec := range r.records {
			if rec.kind == ours && rec.failures != (failures{}) {
				errs = append(errs, fmt.Errorf("%s on %s: %s", rec.name, r.name, rec.failures))
			}
		}
	}
	return errors.Join(errs...)
}
