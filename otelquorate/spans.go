package otelquorate

import (
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/quorate/quorate/rwlock"
)

// WithTracerProvider makes spans with provider, also for callers that have no span of
// their own. For no spans at all, pass that of package trace/noop.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(r *recorder) {
		if provider != nil {
			r.tracer = provider.Tracer(scope)
		}
	}
}

func (r *recorder) lockWaitStarted(ctx context.Context, name string, write bool) (end func(error)) {
	_, end = r.startSpan(ctx, "quorate.lock.wait", name, mode(write))
	return end
}

func (r *recorder) leaseStarted(ctx context.Context, name string, write bool) (_ context.Context, end func(error)) {
	return r.startSpan(ctx, "quorate.lock.hold", name, mode(write))
}

func (r *recorder) latchWaitStarted(ctx context.Context, name string) (end func(error)) {
	_, end = r.startSpan(ctx, "quorate.latch.wait", name)
	return end
}

func (r *recorder) startSpan(
	ctx context.Context, spanName, name string, attributes ...attribute.KeyValue,
) (_ context.Context, end func(error)) {
	tracer := r.tracerFor(ctx)
	if tracer == nil {
		return ctx, nil
	}
	all := append([]attribute.KeyValue{nameKey.String(validText(name))}, attributes...)
	withSpan, span := tracer.Start(ctx, spanName, trace.WithAttributes(append(all, r.common...)...))
	if !span.IsRecording() { // it would hide the caller's from the holder
		return ctx, nil
	}
	return withSpan, func(err error) { endSpan(span, err) }
}

// tracerFor returns nil if the caller is to get no span.
func (r *recorder) tracerFor(ctx context.Context) trace.Tracer {
	if r.tracer != nil {
		return r.tracer
	}
	parent := trace.SpanFromContext(ctx)
	if !parent.SpanContext().IsValid() {
		return nil
	}
	return parent.TracerProvider().Tracer(scope)
}

func endSpan(span trace.Span, err error) {
	span.SetAttributes(result(err)...)
	// A busy lock is the answer to a try, and nothing has gone wrong.
	if err != nil && !errors.Is(err, rwlock.ErrBusy) {
		span.SetStatus(codes.Error, validText(err.Error()))
	}
	span.End()
}

// validText is for names, which are any bytes, while OTLP takes only UTF-8.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
