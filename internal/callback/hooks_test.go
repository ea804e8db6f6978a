package callback_test

import (
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/internal/callback"
)

func TestQueuedCallsKeepTheirOrderAndOutliveFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		var heard []string
		hooks := callback.Start(callback.Observer{NodeChanged: func(addr string, _ error) {
			heard = append(heard, addr)
			switch addr {
			case "panics":
				panic("boom")
			case "exits":
				runtime.Goexit()
			}
		}}, slog.New(slog.NewTextHandler(&log, nil)))
		want := []string{"first", "panics", "exits", "last"}
		for _, addr := range want {
			hooks.NodeChanged(addr, nil)
		}
		hooks.Close()
		if !slices.Equal(heard, want) {
			t.Errorf("heard %q, want %q", heard, want)
		}
		if !strings.Contains(log.String(), `msg="observer has panicked" cause=boom`) {
			t.Errorf("the log has %q", log.String())
		}
	})
}

func TestStalledHookStopsNeitherTheLogNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		hooks := callback.Start(callback.Observer{NodeChanged: func(string, error) { <-t.Context().Done() }}, slog.New(slog.NewTextHandler(&log, nil)))
		hooks.NodeChanged("stalls", nil)
		hooks.Log(slog.LevelInfo, "written")
		began := time.Now()
		hooks.Close()
		if took := time.Since(began); took > time.Second/2 {
			t.Errorf("Close took %v", took)
		}
		if !strings.Contains(log.String(), "written") {
			t.Errorf("the log has %q", log.String())
		}
	})
}

func TestSpansAllocateNothingWithoutAnObserver(t *testing.T) {
	hooks := callback.Start(callback.Observer{}, slog.New(slog.DiscardHandler))
	defer hooks.Close()
	ctx := t.Context()
	allocations := testing.AllocsPerRun(100, func() {
		hooks.End(hooks.LockWaitStarted(ctx, "name", true), nil)
		hooks.End(hooks.LatchWaitStarted(ctx, "name"), nil)
		_, hold := hooks.LeaseStarted(ctx, "name", true)
		hooks.EndLater(hold, nil)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
