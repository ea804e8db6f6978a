package release

import (
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/site"
)

// A dump is what the nodes of a release held at one time. This file reads it
// without the library's codecs, which are under test.
type dump struct {
	taken time.Time
	nodes [][]command
}

// A command is "HSET key field value" or "ZADD key score member".
type command struct {
	kind  string
	key   string
	field string
	value string
}

var word = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S+`)

func readDump(t *testing.T) *dump {
	t.Helper()
	d := new(dump)
	for line := range strings.Lines(string(site.Value(os.ReadFile(released + "dump.txt"))(t))) {
		words := word.FindAllString(line, -1)
		for i, quoted := range words {
			if strings.HasPrefix(quoted, `"`) {
				words[i] = site.Value(strconv.Unquote(quoted))(t)
			}
		}
		switch {
		case len(words) == 0:
		case words[0] == "TAKEN":
			d.taken = time.UnixMicro(site.Value(strconv.ParseInt(words[1], 10, 64))(t))
		case words[0] == "NODE":
			d.nodes = append(d.nodes, nil)
		default:
			last := &d.nodes[len(d.nodes)-1]
			*last = append(*last, command{kind: words[0], key: words[1], field: words[2], value: words[3]})
		}
	}
	return d
}

// field returns a field of a node's hash.
func (d *dump) field(node int, name string) string {
	for _, c := range d.nodes[node] {
		if c.field == name {
			return c.value
		}
	}
	return ""
}

func (d *dump) edit(change func(*command)) {
	for _, commands := range d.nodes {
		for i := range commands {
			change(&commands[i])
		}
	}
}

// A timeField says where the values of some fields hold a time: in the pattern's group.
type timeField struct {
	prefix  string
	pattern *regexp.Regexp
	unit    time.Duration
	padded  bool
}

var (
	lockExpiry = timeField{
		prefix: "l:", pattern: regexp.MustCompile(`:(\d{13});`), unit: time.Millisecond, padded: true,
	}
	groupSeenAt = timeField{
		prefix: "g:", pattern: regexp.MustCompile(`^\d+ (\d+)`), unit: time.Second,
	}
	deadline = timeField{
		prefix: "c:", pattern: regexp.MustCompile(`^[^|]*\|(?:\S+ ){8}(\d+)`), unit: time.Microsecond,
	}

	// The token is not among them: it has to stay below later ones at any date.
	timeFields = []timeField{
		lockExpiry, groupSeenAt, deadline,
		{prefix: "l:", pattern: regexp.MustCompile(`(?:^|;)\w\w(\d{16})`), unit: time.Microsecond, padded: true},
		{prefix: "c:", pattern: regexp.MustCompile(`^(\d{15})`), unit: time.Millisecond, padded: true},
		{prefix: "marker", pattern: regexp.MustCompile(` (\d{16})`), unit: time.Microsecond},
		{prefix: "terms", pattern: regexp.MustCompile(`[-:](\d{16})`), unit: time.Microsecond},
		{prefix: "sweep", pattern: regexp.MustCompile(` (\d+)`), unit: time.Millisecond},
		{prefix: "volunteer", pattern: regexp.MustCompile(` (\d+)`), unit: time.Millisecond},
	}
)

// moveTo makes it a dump that was taken at about now.
func (d *dump) moveTo(now time.Time) {
	by := now.Sub(d.taken).Truncate(time.Second)
	if now.Before(d.taken) {
		by -= time.Second // so that no time of the past comes to lie ahead
	}
	d.taken = d.taken.Add(by)
	d.shift(by, timeFields...)
	d.edit(func(c *command) {
		if strings.HasSuffix(c.key, ":changed") {
			c.field = shiftNumber(c.field, by.Microseconds(), false)
		}
	})
}

func (d *dump) shift(by time.Duration, fields ...timeField) {
	for _, f := range fields {
		d.edit(func(c *command) {
			if c.kind != "HSET" || !strings.HasPrefix(c.field, f.prefix) {
				return
			}
			shifted := f.shift(c.value, by)
			if f == deadline && shifted != c.value {
				shifted = withNewChecksum(shifted)
			}
			c.value = shifted
		})
	}
}

func (f timeField) shift(value string, by time.Duration) string {
	var shifted strings.Builder
	done := 0
	for _, match := range f.pattern.FindAllStringSubmatchIndex(value, -1) {
		start := match[2]
		end := match[3]
		shifted.WriteString(value[done:start] + shiftNumber(value[start:end], int64(by/f.unit), f.padded))
		done = end
	}
	return shifted.String() + value[done:]
}

// shiftNumber leaves a zero, which stands for no time.
func shiftNumber(digits string, by int64, padded bool) string {
	n, _ := strconv.ParseInt(digits, 10, 64)
	switch {
	case n == 0:
		return digits
	case padded:
		return fmt.Sprintf("%0*d", len(digits), n+by)
	}
	return strconv.FormatInt(n+by, 10)
}

func withNewChecksum(record string) string {
	sets, header, _ := strings.Cut(record, "|")
	header = header[:len(header)-8]
	return fmt.Sprintf("%s|%s%08x", sets, header, crc32.ChecksumIEEE([]byte(header)))
}

// adopt makes it the dump of a server that has run ever since, by giving a node
// the server's replication id. Incarnations are named by the start of that.
func (d *dump) adopt(t *testing.T, node int, server *redis.Client) {
	t.Helper()
	then := strings.Fields(d.field(node, "marker"))[1]
	now := site.Value(server.InfoMap(t.Context(), "replication").Result())(t)["Replication"]["master_replid"]
	rename := strings.NewReplacer(then, now, then[:12]+"-", now[:12]+"-")
	d.edit(func(c *command) { c.value = rename.Replace(c.value) })
}

func (d *dump) load(t *testing.T, node int, server *redis.Client) {
	t.Helper()
	pipeline := server.Pipeline()
	for _, c := range d.nodes[node] {
		pipeline.Do(t.Context(), c.kind, c.key, c.field, c.value)
	}
	site.Value(pipeline.Exec(t.Context()))(t)
}
