// Service is a whole HTTP service. Its replicas stand before a backend that must get
// only one request for an account at a time.
//
//	export QUORATE_ADDRS=host1,host2,host3
//	go run ./examples/service -listen localhost:8080 -backend http://localhost:9000
//	curl -d amount=5 localhost:8080/accounts/ann
//
// It starts before its Redis servers, follows a password that changes, answers probes
// at /livez and /readyz, logs its spans, shows its metrics at /metrics, and finishes
// the work under its locks when it gets SIGTERM.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/otelquorate"
)

// shutdownTimeout is less than the 30 s that Kubernetes allows by default, as closing takes time too.
const shutdownTimeout = 20 * time.Second

var (
	listen       = flag.String("listen", "localhost:8080", "serve at this `address`")
	backend      = flag.String("backend", "http://localhost:9000", "pass requests on to this `URL`")
	passwordFile = flag.String("password-file", "", "read the Redis password from this `file`")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()

	telemetry := newTelemetry()
	observer, err := otelquorate.NewObserver(telemetry.meters)
	if err != nil {
		return err
	}
	cfg := node.Config{
		Addrs:         strings.Split(os.Getenv("QUORATE_ADDRS"), ","),
		WaitForQuorum: true,
		Observer:      observer,
		Logger:        slog.Default(), // says why, if the nodes make us wait
	}
	if *passwordFile != "" {
		cfg.Credentials = readPassword
	}

	// The probes are answered from the start, so that nobody restarts us while Redis is away.
	accounts := &accounts{backend: *backend}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", accounts.serveReadiness)
	mux.HandleFunc("GET /metrics", telemetry.serveMetrics)
	mux.HandleFunc("POST /accounts/{id}", telemetry.traced(accounts.serveUpdate))
	server := &http.Server{Addr: *listen, Handler: mux, ReadTimeout: 5 * time.Second}

	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() error { return ignore(http.ErrServerClosed, server.ListenAndServe()) })
	all.Go(func() error {
		group, err := node.Connect(ctx, cfg)
		if err != nil {
			return errors.Join(ignore(context.Canceled, err), server.Close())
		}
		accounts.group.Store(group)
		<-ctx.Done()
		return shutDown(group, server)
	})
	return all.Wait()
}

// readPassword is asked for each connection. An IAM or Entra token would come from here too.
func readPassword(context.Context) (username, password string, err error) {
	content, err := os.ReadFile(*passwordFile)
	return "", strings.TrimSpace(string(content)), err
}

// shutDown stops the group first. Its waiters then get a 503 at once, and can try another
// replica, while the server alone would wait for each to have its turn.
func shutDown(group *node.Group, server *http.Server) error {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	return errors.Join(group.Shutdown(ctx), server.Shutdown(ctx))
}

// ignore returns err, unless it is the one that an orderly end causes.
func ignore(orderly, err error) error {
	if errors.Is(err, orderly) {
		return nil
	}
	return err
}
