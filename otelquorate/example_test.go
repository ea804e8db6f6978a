package otelquorate_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/quorate/quorate/internal/testkit/embedded"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/otelquorate"
	"github.com/quorate/quorate/rwlock"
)

func ExampleNewObserver() {
	ctx := context.Background()
	nodes := embedded.NewCluster(3) // in a program, its Redis servers
	defer nodes.Close()
	reader := metric.NewManualReader() // and its exporter

	observer, err := otelquorate.NewObserver(metric.NewMeterProvider(metric.WithReader(reader)))
	if err != nil {
		log.Panic(err)
	}
	if err := node.Init(ctx, node.Config{Addrs: nodes.Addrs(), Dial: nodes.Dial}); err != nil { // once, as the nodes are new
		log.Panic(err)
	}
	group, err := node.Connect(ctx, node.Config{Addrs: nodes.Addrs(), Dial: nodes.Dial, Observer: observer})
	if err != nil {
		log.Panic(err)
	}
	if err := rwlock.New(group, "report").Do(ctx, func(context.Context) error { return nil }); err != nil {
		log.Panic(err)
	}
	group.Close()

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		log.Panic(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if histogram, ok := m.Data.(metricdata.Histogram[float64]); ok {
			point := histogram.DataPoints[0]
			fmt.Println(m.Name, point.Attributes.Encoded(attribute.DefaultEncoder()), point.Count)
		}
	}
	// Unordered output:
	// quorate.lock.wait.duration quorate.lock.mode=write,quorate.outcome=ok 1
	// quorate.lock.hold.duration quorate.lock.mode=write,quorate.outcome=ok 1
}

func ExampleNewObserver_spans() {
	ctx := context.Background()
	nodes := embedded.NewCluster(3)
	defer nodes.Close()
	observer, err := otelquorate.NewObserver(otel.GetMeterProvider())
	if err != nil {
		log.Panic(err)
	}
	cfg := node.Config{Addrs: nodes.Addrs(), Dial: nodes.Dial, Observer: observer}
	if err := node.Init(ctx, cfg); err != nil { // once, as the nodes are new
		log.Panic(err)
	}
	group, err := node.Connect(ctx, cfg)
	if err != nil {
		log.Panic(err)
	}
	defer group.Close()

	exporter := tracetest.NewInMemoryExporter() // in a program, its own
	ctx, request := trace.NewTracerProvider(trace.WithSyncer(exporter)).Tracer("shop").Start(ctx, "checkout")
	if err := rwlock.New(group, "cart/7").Do(ctx, func(context.Context) error { return nil }); err != nil {
		log.Panic(err)
	}
	request.End()

	for _, span := range exporter.GetSpans() {
		fmt.Println(span.Name, span.ChildSpanCount)
	}
	// Output:
	// quorate.lock.wait 0
	// quorate.lock.hold 0
	// checkout 2
}
