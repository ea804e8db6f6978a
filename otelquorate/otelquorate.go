// Package otelquorate reports what a quorate group does as OpenTelemetry metrics
// and spans.
//
//	quorate.lock.wait.duration    histogram, s   quorate.lock.mode, quorate.outcome
//	quorate.lock.hold.duration    histogram, s   quorate.lock.mode, quorate.outcome
//	quorate.lock.lost             counter        quorate.lock.mode
//	quorate.latch.wait.duration   histogram, s   quorate.outcome
//	quorate.node.in_service       gauge, 1 or 0  quorate.node
//
// The mode is read or write. The outcome is ok, or one of closed, lost,
// config, no_quorum, busy, deadline, aborted, expired, reset, deleted, timeout,
// canceled and error. A lease that ends because its group is closed does not
// count as lost. Beside an outcome other than ok stands error.type, with the same
// value, or _OTHER for error.
//
// The spans are quorate.lock.wait, quorate.lock.hold and quorate.latch.wait. They
// have the histograms' attributes, and the whole name as quorate.name. Each is a
// child of the span in the caller's context, and made by that span's provider.
// Spans that a holder starts from its lease's context are children of the hold.
package otelquorate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/quorate/quorate/node"
)

const scope = "github.com/quorate/quorate/otelquorate"

// An Option changes what is recorded.
type Option func(*recorder)

// WithNames adds quorate.name to the metrics, with the value that label returns
// for the name of a lock or latch. Each value makes new time series, so label
// should map names to a small set of valid UTF-8 strings. It must be safe for
// concurrent use, and must not block.
func WithNames(label func(name string) string) Option {
	return func(r *recorder) { r.label = label }
}

// WithAttributes adds attributes to every measurement and span, for example to tell
// the groups of one process apart.
func WithAttributes(attributes ...attribute.KeyValue) Option {
	return func(r *recorder) { r.common = append(r.common, attributes...) }
}

// NewObserver returns a value for [node.Config.Observer] that records to provider.
func NewObserver(provider metric.MeterProvider, options ...Option) (node.Observer, error) {
	if provider == nil {
		return node.Observer{}, errors.New("otelquorate: provider is nil; pass otel.GetMeterProvider() for the global one")
	}
	r := new(recorder)
	for _, option := range options {
		option(r)
	}

	meter := provider.Meter(scope)
	var errs [5]error
	r.lockWait, errs[0] = durations(meter, "quorate.lock.wait.duration", "Time from asking for a lock to the answer.")
	r.lockHold, errs[1] = durations(meter, "quorate.lock.hold.duration", "Time for which a lease was held.")
	r.latchWait, errs[2] = durations(meter, "quorate.latch.wait.duration", "Time spent waiting for a latch.")
	r.lost, errs[3] = meter.Int64Counter("quorate.lock.lost",
		metric.WithUnit("{lease}"), metric.WithDescription("Leases that ended before their holder released them."))
	r.inService, errs[4] = meter.Int64Gauge("quorate.node.in_service",
		metric.WithDescription("1 while the node counts toward a majority, and otherwise 0."))
	if err := errors.Join(errs[:]...); err != nil {
		return node.Observer{}, fmt.Errorf("otelquorate: %w", err)
	}
	return node.Observer{
		LockWaited:  r.lockWaited,
		LeaseEnded:  r.leaseEnded,
		LatchWaited: r.latchWaited,
		NodeChanged: r.nodeChanged,

		LockWaitStarted:  r.lockWaitStarted,
		LeaseStarted:     r.leaseStarted,
		LatchWaitStarted: r.latchWaitStarted,
	}, nil
}

// bucketSeconds reach from a round trip to an hour. The default buckets are
// meant for milliseconds, and would put nearly everything in the first.
var bucketSeconds = []float64{
	0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600,
}

func durations(meter metric.Meter, name, description string) (metric.Float64Histogram, error) {
	return meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
		metric.WithExplicitBucketBoundaries(bucketSeconds...))
}

type recorder struct {
	label  func(name string) string // nil unless names are wanted
	common []attribute.KeyValue
	tracer trace.Tracer // nil unless one was chosen

	lockWait, lockHold, latchWait metric.Float64Histogram
	lost                          metric.Int64Counter
	inService                     metric.Int64Gauge
}

func (r *recorder) lockWaited(name string, write bool, waited time.Duration, err error) {
	r.lockWait.Record(context.Background(), waited.Seconds(), r.about(name, append(result(err), mode(write))...))
}

func (r *recorder) leaseEnded(name string, write bool, held time.Duration, err error) {
	r.lockHold.Record(context.Background(), held.Seconds(), r.about(name, append(result(err), mode(write))...))
	if err != nil && !errors.Is(err, node.ErrClosed) {
		r.lost.Add(context.Background(), 1, r.about(name, mode(write)))
	}
}

func (r *recorder) latchWaited(name string, waited time.Duration, err error) {
	r.latchWait.Record(context.Background(), waited.Seconds(), r.about(name, result(err)...))
}

func (r *recorder) nodeChanged(addr string, err error) {
	var inService int64
	if err == nil {
		inService = 1
	}
	r.inService.Record(context.Background(), inService, r.with(attribute.String("quorate.node", addr)))
}

// about labels a measurement of one lock or latch.
func (r *recorder) about(name string, attributes ...attribute.KeyValue) metric.MeasurementOption {
	if r.label != nil {
		attributes = append(attributes, nameKey.String(r.label(name)))
	}
	return r.with(attributes...)
}

func (r *recorder) with(attributes ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(append(attributes, r.common...)...))
}
