package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// A telemetry needs no collector. A real service has OTLP or Prometheus exporters in its
// place, and otelhttp for the requests' spans.
type telemetry struct {
	meters *metric.MeterProvider
	reader *metric.ManualReader
	tracer trace.Tracer
}

func newTelemetry() telemetry {
	reader := metric.NewManualReader()
	return telemetry{
		meters: metric.NewMeterProvider(metric.WithReader(reader)),
		reader: reader,
		tracer: sdktrace.NewTracerProvider(sdktrace.WithSyncer(spanLog{})).Tracer("service"),
	}
}

// traced gives each request a span, under which quorate puts its own.
func (t telemetry) traced(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, span := t.tracer.Start(r.Context(), r.Pattern)
		defer span.End()
		handle(w, r.WithContext(ctx))
	}
}

func (t telemetry) serveMetrics(w http.ResponseWriter, r *http.Request) {
	var collected metricdata.ResourceMetrics
	if err := t.reader.Collect(r.Context(), &collected); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_ = json.NewEncoder(w).Encode(collected.ScopeMetrics) // it fails only if the client has gone
}

// A spanLog exports spans to the log.
type spanLog struct{}

func (spanLog) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	for _, span := range spans {
		slog.Info("span", "name", span.Name(), "id", span.SpanContext().SpanID(), "parent", span.Parent().SpanID(),
			"took", span.EndTime().Sub(span.StartTime()), "error", span.Status().Description)
	}
	return nil
}

func (spanLog) Shutdown(context.Context) error { return nil }
