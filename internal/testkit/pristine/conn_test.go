package pristine

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/quorate/quorate/internal/primitives"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// recorder is a connection that keeps what is written to it.
type recorder struct {
	net.Conn
	written bytes.Buffer
}

func (r *recorder) Write(p []byte) (int, error) { return r.written.Write(p) }

// hashCatcher is a client that only notes which script it is asked to run.
type hashCatcher struct {
	redis.UniversalClient
	hash string
}

func (c *hashCatcher) Process(_ context.Context, cmd redis.Cmder) error {
	c.hash = strings.Fields(cmd.String())[1]
	return errors.ErrUnsupported
}

func scriptHash(t *testing.T) string {
	t.Helper()
	var catcher hashCatcher
	_, _ = script.NewSender(primitives.Script(), script.Namespace("any"), 1, "").Run(t.Context(), &catcher, &script.Batch{})
	return catcher.hash
}

func encode(command ...string) string {
	out := wire.AppendHeader(nil, '*', int64(len(command)))
	for _, argument := range command {
		out = wire.AppendBulk(out, argument)
	}
	return string(out)
}

func TestWhatIsRewritten(t *testing.T) {
	hash := scriptHash(t)
	var (
		first    = encode("EVALSHA", hash, "2", "{a}:state", "{a}:changed", "", "more\r\n")
		declared = encode("eval", vouchingScript(), "2", "{a}:state", "{a}:changed", "", "more\r\n")
		later    = encode("evalsha", hash, "1", "{a}:state", "a marker")
		neighbor = encode("evalsha", hash, "1", "{b}:state", "a marker")
		foreign  = encode("eval", "return 1", "1", "{a}:state", "")
		noValues = encode("evalsha", hash, "1", "{a}:state")
		selected = encode("select", "1")
	)
	for name, test := range map[string]struct {
		before    string
		rewritten bool
	}{
		"a first contact":             {before: "", rewritten: true},
		"after other commands":        {before: encode("ping") + foreign + noValues, rewritten: true},
		"beside a namespace in use":   {before: neighbor, rewritten: true},
		"in another database":         {before: later + selected, rewritten: true},
		"in a namespace that is used": {before: later},
		"after FLUSHALL":              {before: encode("FLUSHALL")},
		"after FLUSHDB":               {before: encode("flushdb", "async")},
		"after SWAPDB":                {before: encode("swapdb", "0", "1")},
		"after an inline command":     {before: "PING\r\n"},
		"after an empty array":        {before: "*0\r\n"},
		"after a nested array":        {before: "*1\r\n*1\r\n"},
		"after a negative length":     {before: "*1\r\n$-1\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			sent := test.before + first + foreign
			want := sent
			if test.rewritten {
				want = test.before + declared + foreign
			}
			for piece := 1; piece <= len(sent); piece++ {
				var node recorder
				conn := new(Tracker).Watch(&node)
				for chunk := range slices.Chunk([]byte(sent), piece) {
					n, err := conn.Write(chunk)
					if n != len(chunk) || err != nil {
						t.Fatalf("Write of %d bytes: %d, %v", len(chunk), n, err)
					}
					clear(chunk) // a writer may reuse its buffer
				}
				got := node.written.String()
				if got != want {
					t.Fatalf("in pieces of %d bytes, the node got %.300q", piece, got)
				}
			}
		})
	}
}
