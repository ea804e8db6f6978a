package otelquorate_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/otelquorate"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// series maps "name attributes", without "quorate.", to a value or a histogram's sum.
type series map[string]float64

func observe(t *testing.T, options ...otelquorate.Option) (node.Observer, func() series) {
	t.Helper()
	reader := metric.NewManualReader()
	observer, err := otelquorate.NewObserver(metric.NewMeterProvider(metric.WithReader(reader)), options...)
	site.Must(t, err)
	return observer, func() series {
		var collected metricdata.ResourceMetrics
		site.Must(t, reader.Collect(t.Context(), &collected))
		all := series{}
		for _, scope := range collected.ScopeMetrics {
			for _, m := range scope.Metrics {
				all.add(m)
			}
		}
		return all
	}
}

func (s series) add(m metricdata.Metrics) {
	key := func(attributes attribute.Set) string {
		return strings.ReplaceAll(m.Name+" "+attributes.Encoded(attribute.DefaultEncoder()), "quorate.", "")
	}
	var points []metricdata.DataPoint[int64]
	switch data := m.Data.(type) {
	case metricdata.Histogram[float64]:
		for _, point := range data.DataPoints {
			s[key(point.Attributes)] = point.Sum
		}
	case metricdata.Sum[int64]:
		points = data.DataPoints
	case metricdata.Gauge[int64]:
		points = data.DataPoints
	}
	for _, point := range points {
		s[key(point.Attributes)] = float64(point.Value)
	}
}

func (s series) mustEqual(t *testing.T, want series) {
	t.Helper()
	if !maps.Equal(s, want) {
		t.Errorf("got  %v\nwant %v", s, want)
	}
}

func (s series) mustHave(t *testing.T, key string, least, most float64) {
	t.Helper()
	if value, ok := s[key]; !ok || value < least || value > most {
		t.Errorf("want %q from %v to %v in %v", key, least, most, s)
	}
}

func TestNamesAreNotLabelsByDefault(t *testing.T) {
	observer, collect := observe(t)
	for _, name := range []string{"a", "b"} {
		observer.LockWaited(name, true, time.Second, nil)
		observer.LeaseEnded(name, false, 2*time.Second, rwlock.ErrLost)
		observer.LatchWaited(name, 3*time.Second, errors.New("about "+name))
	}
	collect().mustEqual(t, series{
		"lock.wait.duration lock.mode=write,outcome=ok":                  2,
		"lock.hold.duration error.type=lost,lock.mode=read,outcome=lost": 4,
		"lock.lost lock.mode=read":                                       2,
		"latch.wait.duration error.type=_OTHER,outcome=error":            6,
	})
}

func TestOptionsAddLabels(t *testing.T) {
	kind := func(name string) string { return strings.Split(name, "/")[0] }
	observer, collect := observe(t, otelquorate.WithNames(kind), otelquorate.WithAttributes(attribute.String("app", "shop")))
	observer.LatchWaited("job/1", time.Second, nil)
	observer.LatchWaited("job/2", time.Second, nil)
	observer.NodeChanged("a:6379", nil)
	collect().mustEqual(t, series{
		"latch.wait.duration app=shop,name=job,outcome=ok": 2,
		"node.in_service app=shop,node=a:6379":             1,
	})
}

func TestOutcomeIsTheMostTellingMatch(t *testing.T) {
	for want, err := range map[string]error{
		"no_quorum": errors.Join(context.DeadlineExceeded, node.ErrNoQuorum),
		"config":    errors.Join(node.ErrNoQuorum, node.ErrConfig),
		"timeout":   context.DeadlineExceeded,
		"canceled":  context.Canceled,
		"closed":    node.ErrClosed,
		"aborted":   latch.ErrAborted,
		"deadline":  latch.ErrDeadline,
		"expired":   latch.ErrExpired,
		"reset":     latch.ErrReset,
		"deleted":   latch.ErrDeleted,
	} {
		observer, collect := observe(t)
		observer.LatchWaited("job", time.Second, fmt.Errorf("job: %w", err))
		collect().mustEqual(t, series{"latch.wait.duration error.type=" + want + ",outcome=" + want: 1})
	}
}

func TestClosingAGroupLosesNoLease(t *testing.T) {
	observer, collect := observe(t)
	observer.LeaseEnded("report", true, time.Second, errors.Join(rwlock.ErrLost, node.ErrClosed))
	collect().mustEqual(t, series{"lock.hold.duration error.type=closed,lock.mode=write,outcome=closed": 1})
}

func TestNilProviderIsRefused(t *testing.T) {
	if _, err := otelquorate.NewObserver(nil); err == nil {
		t.Error("got no error")
	}
}

func TestAGroupReportsWaitsHoldsLossesAndNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		observer, collect := observe(t)
		cluster := proptest.Simulated(t, 3)
		client := cluster.NewClient()
		group := client.Connect(proptest.WithLease(time.Second), func(cfg *node.Config) { cfg.Observer = observer })
		lock := rwlock.New(group, "report")

		writer, err := lock.Lock(ctx)
		site.Must(t, err)
		if _, err := lock.TryLock(ctx); !errors.Is(err, rwlock.ErrBusy) {
			t.Fatalf("TryLock: %v", err)
		}
		job, err := latch.New(ctx, group, "job", 1)
		site.Must(t, err)
		short, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if err := job.Wait(short); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Wait: %v", err)
		}
		site.Must(t, writer.Unlock(ctx))
		for _, addr := range cluster.Addrs() {
			collect().mustHave(t, "node.in_service node="+addr, 1, 1)
		}

		reader, err := lock.RLock(ctx)
		site.Must(t, err)
		client.Link(0).Cut()
		client.Link(1).Cut()
		<-reader.Done()
		synctest.Wait()

		got := collect()
		got.mustHave(t, "lock.wait.duration lock.mode=write,outcome=ok", 0, 1)
		got.mustHave(t, "lock.wait.duration error.type=busy,lock.mode=write,outcome=busy", 0, 1)
		got.mustHave(t, "latch.wait.duration error.type=timeout,outcome=timeout", 2, 3)
		got.mustHave(t, "lock.hold.duration lock.mode=write,outcome=ok", 2, 3)
		got.mustHave(t, "lock.hold.duration error.type=lost,lock.mode=read,outcome=lost", 0, 1)
		got.mustHave(t, "lock.lost lock.mode=read", 1, 1)
		for i, want := range []float64{0, 0, 1} {
			got.mustHave(t, "node.in_service node="+cluster.Addrs()[i], want, want)
		}
	})
}
