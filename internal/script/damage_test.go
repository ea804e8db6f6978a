package script_test

import (
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/scriptnode"
)

// damage draws text with a few bytes replaced, or something else altogether.
func damage(t *rapid.T, text string) string {
	if rapid.IntRange(0, 4).Draw(t, "foreign") == 4 {
		return rapid.StringN(1, 40, -1).Draw(t, "text")
	}
	at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
	end := min(len(text), at+rapid.IntRange(0, 3).Draw(t, "cut"))
	return text[:at] + rapid.StringMatching(`[ -~]{0,2}`).Draw(t, "insert") + text[end:]
}

func TestDamagedValueDoesNotDisturbItsBatch(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	rapid.Check(t, func(t *rapid.T) {
		n := scriptnode.New(t, server)
		h := n.Create("sound", 2)
		n.Create("damaged", 3, record.Named("ann"))
		n.Command("damaged", queue.Wait, queue.Write, scriptnode.KeyOf(1))
		for _, field := range []string{queue.Prefix.Field("damaged"), record.Prefix.Field("damaged")} {
			n.Must(n.HSet(t.Context(), scriptnode.Hash, field, damage(t, n.HGet(t.Context(), scriptnode.Hash, field).Val())).Err())
		}

		locks, other := scriptnode.OneCommand("damaged", queue.Wait, queue.Write, scriptnode.KeyOf(2)), scriptnode.OneCommand("sound", queue.Wait, queue.Write, scriptnode.KeyOf(3))
		locks.Fields, locks.Commands = append(locks.Fields, other.Fields...), append(locks.Commands, other.Commands...)
		damaged, sound := record.Arrive("damaged", h, []record.Element{record.Named("bob")}), record.Arrive("sound", h, []record.Element{record.Named("bob")})
		reply, err := n.Send(1, damaged.Call, sound.Call, script.Sweep().Call, locks.Call())
		n.Must(err)
		answer, err := locks.Decode(reply.Results[3])
		n.Must(err)
		statuses := answer.Statuses
		if r, err := sound.Decode(reply.Results[1]); err != nil || r.Set(h.Round.Tag()).Size != 1 || statuses[1].Granted != queue.Write {
			t.Fatalf("the sound names got %+v, %v and %+v", r, err, statuses[1])
		}
		_, err = script.Sweep().Decode(reply.Results[2])
		n.Must(err)
		r, err := damaged.Decode(reply.Results[0])
		if err != nil && !errors.Is(err, errs.ErrDamaged) {
			t.Fatalf("the damaged latch got an unclear error: %v", err)
		}
		if err == nil && r.Exists() && r.Set(r.Round.Tag()).Arrivals() >= r.Count {
			t.Fatalf("A1: the damaged latch is open: %+v", r)
		}
	})
}

func TestForeignValuesAreErrDamaged(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	for field, ask := range map[string]func(*scriptnode.Node) error{
		"marker": func(n *scriptnode.Node) error { _, err := n.Send(1); return err },
		"token":  func(n *scriptnode.Node) error { _, err := scriptnode.Try(n, queue.RaiseToken(0)); return err },
		"floor":  func(n *scriptnode.Node) error { _, err := scriptnode.Try(n, record.Get("a")); return err },
		"c:a": func(n *scriptnode.Node) error {
			_, err := scriptnode.Try(n, record.ReadAndRenew("a", scriptnode.FirstBallot))
			return err
		},
		"q:a": func(n *scriptnode.Node) error {
			if status := n.Command("a", queue.Wait, queue.Write, scriptnode.KeyOf(1)); status != (queue.Status{Damaged: true}) {
				t.Errorf("a foreign queue answered %+v", status)
			}
			_, err := scriptnode.Try(n, queue.Inspect("a", ""))
			return err
		},
	} {
		n := scriptnode.New(t, server)
		n.Must(n.HSet(t.Context(), scriptnode.Hash, field, "foreign").Err())
		if err := ask(n); !errors.Is(err, errs.ErrDamaged) || n.HGet(t.Context(), scriptnode.Hash, field).Val() != "foreign" {
			t.Errorf("%s: got %v, and it now holds %q", field, err, n.HGet(t.Context(), scriptnode.Hash, field).Val())
		}
	}

	n := scriptnode.New(t, server)
	n.Must(n.Set(t.Context(), scriptnode.Hash, "foreign", 0).Err())
	if _, err := n.Send(1); !errors.Is(err, errs.ErrDamaged) {
		t.Errorf("a key of another type: %v", err)
	}
}

func TestDamagedBatchNumberRefusesNothing(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	for _, foreign := range []string{"7 x", "foreign", "999999999999999999 1 1 x"} {
		n.Must(n.HSet(t.Context(), scriptnode.Hash, "g:"+script.GroupID(1).String(), foreign).Err())
		if _, err := n.Send(1); err != nil {
			t.Errorf("after %q: %v", foreign, err)
		}
	}
}

// G5: on a marker that only Go could read, the script would miss a restart.
func TestMarkerThatTheScriptCannotReadIsDamaged(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	for part, damaged := range map[int]string{1: strings.Repeat("z", 40), 3: "00", 5: "01"} {
		n := scriptnode.New(t, server)
		parts := strings.Fields(n.HGet(t.Context(), scriptnode.Hash, "marker").Val())
		parts[part] = damaged
		n.Must(n.HSet(t.Context(), scriptnode.Hash, "marker", strings.Join(parts, " ")).Err())
		_, err := n.Send(1)
		if !errors.Is(err, errs.ErrDamaged) {
			t.Errorf("with %q: got %v", parts, err)
		}
	}
}
