package otelquorate_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/otelquorate"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// A tracing is a provider that keeps its spans.
type tracing struct {
	*sdktrace.TracerProvider
	spans *tracetest.SpanRecorder
}

func newTracing() tracing {
	spans := tracetest.NewSpanRecorder()
	return tracing{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), spans: spans}
}

func (tr tracing) start(ctx context.Context, name string) (context.Context, trace.Span) {
	return tr.Tracer("test").Start(ctx, name)
}

// mustHaveEnded compares the spans that have ended, as "parent > name attributes status" without "quorate.".
func (tr tracing) mustHaveEnded(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	names := map[trace.SpanID]string{}
	for _, span := range tr.spans.Started() {
		names[span.SpanContext().SpanID()] = span.Name()
	}
	var got []string
	for _, span := range tr.spans.Ended() {
		attributes := attribute.NewSet(span.Attributes()...)
		text := fmt.Sprintf("%s > %s %s %v", names[span.Parent().SpanID()], span.Name(),
			attributes.Encoded(attribute.DefaultEncoder()), span.Status().Code)
		got = append(got, strings.Join(strings.Fields(strings.ReplaceAll(text, "quorate.", "")), " "))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func runObserved(t *testing.T, options []otelquorate.Option, test func(*testing.T, *site.Process)) {
	t.Helper()
	site.Run(t, site.Options{Nodes: 1, Lease: time.Second}, func(t *testing.T, s *site.Site) {
		observer, _ := observe(t, options...)
		test(t, s.Join(func(cfg *node.Config) { cfg.Observer = observer }))
	})
}

func doNothing(context.Context) error { return nil }

func TestG13WaitsAndHoldsAreSpansUnderTheCaller(t *testing.T) {
	runObserved(t, nil, func(t *testing.T, p *site.Process) {
		tr := newTracing()
		ctx, _ := tr.start(t.Context(), "request")
		lock := rwlock.New(p.Group, "report", rwlock.Reentrant())
		job := site.Value(latch.New(ctx, p.Group, "job\xff", 1))(t)

		site.Must(t, lock.Do(ctx, func(working context.Context) error {
			site.WantError(t, site.ErrorOf(lock.TryRLock(ctx)), rwlock.ErrBusy)
			site.Must(t, lock.Do(working, doNothing)) // nested, so it neither waits nor is a hold of its own
			working, cancel := context.WithTimeout(working, time.Second)
			defer cancel()
			site.WantError(t, job.Wait(working), context.DeadlineExceeded)
			return nil
		}))
		tr.mustHaveEnded(t,
			"request > lock.wait lock.mode=write,name=report,outcome=ok Unset",
			"request > lock.wait error.type=busy,lock.mode=read,name=report,outcome=busy Unset",
			"lock.hold > latch.wait error.type=timeout,name=job\uFFFD,outcome=timeout Error",
			"request > lock.hold lock.mode=write,name=report,outcome=ok Unset",
		)
		hold := tr.spans.Ended()[3]
		if held := hold.EndTime().Sub(hold.StartTime()); held < time.Second {
			t.Errorf("the hold's span lasts %v", held)
		}
	})
}

func TestG13HoldEndsWithItsLease(t *testing.T) {
	for outcome, end := range map[string]func(*site.Process){
		"lost":   func(p *site.Process) { p.OnEveryLink((*proptest.Link).Cut) },
		"closed": (*site.Process).Leave,
	} {
		runObserved(t, nil, func(t *testing.T, p *site.Process) {
			tr := newTracing()
			ctx, request := tr.start(t.Context(), "request")
			request.End() // a lease may outlive the request that took it
			lease := site.Value(rwlock.New(p.Group, "report").RLock(ctx))(t)
			_, query := tr.start(lease.Context(), "query")
			query.End()
			end(p)
			site.Receive(t, "the lease ends", lease.Done())
			tr.mustHaveEnded(t,
				"> request Unset",
				"request > lock.wait lock.mode=read,name=report,outcome=ok Unset",
				"lock.hold > query Unset",
				"request > lock.hold error.type="+outcome+",lock.mode=read,name=report,outcome="+outcome+" Error",
			)
		})
	}
}

func TestG13RecipesHaveNoSpans(t *testing.T) {
	runObserved(t, nil, func(t *testing.T, p *site.Process) {
		tr := newTracing()
		ctx, _ := tr.start(t.Context(), "request")
		site.Must(t, rwlock.New(p.Group, "slot", rwlock.WithScope("recipe")).Do(ctx, doNothing))
		site.Must(t, site.Value(latch.New(ctx, p.Group, "result", 0, latch.WithScope("recipe")))(t).Wait(ctx))
		tr.mustHaveEnded(t)
	})
}

func TestChosenProviderMakesAllSpans(t *testing.T) {
	tr := newTracing()
	options := []otelquorate.Option{
		otelquorate.WithTracerProvider(tr),
		otelquorate.WithAttributes(attribute.String("app", "shop")),
	}
	runObserved(t, options, func(t *testing.T, p *site.Process) {
		site.Must(t, site.Value(latch.New(t.Context(), p.Group, "job", 0))(t).Wait(t.Context()))
		tr.mustHaveEnded(t, "> latch.wait app=shop,name=job,outcome=ok Unset")
	})

	options = []otelquorate.Option{otelquorate.WithTracerProvider(noop.NewTracerProvider())}
	runObserved(t, options, func(t *testing.T, p *site.Process) {
		tr := newTracing()
		ctx, request := tr.start(t.Context(), "request")
		site.Must(t, rwlock.New(p.Group, "report").Do(ctx, func(ctx context.Context) error {
			site.Equal(t, "the holder's span", trace.SpanFromContext(ctx), request)
			return nil
		}))
		tr.mustHaveEnded(t)
	})
}
