package queue

import (
	"strconv"
	"time"

	"github.com/quorate/quorate/internal/script"
)

const (
	// MaxRevocations is the most that one call may carry.
	MaxRevocations = 40
	// revocationWeight is the cost of one of them.
	revocationWeight = 20

	// The first page of a queue is short, because List asks for many at once.
	firstPageSize = 8
	laterPageSize = 120
	// inspectionWeight is the cost of one entry of a page.
	inspectionWeight = 4
)

// A Page is a part of a lock's live entries. An entry may come on several pages.
type Page struct {
	Entries []Entry
	Next    script.Cursor // empty after the last page
}

// Inspect returns the page at cursor. The pages have every grant that lasts from the first to the last.
func Inspect(name string, cursor script.Cursor) script.TypedCall[Page] {
	size := laterPageSize
	if cursor == "" {
		size = firstPageSize
	}
	call := script.Call{Module: "lock.admin", Function: "inspect", SharedKey: IndexKey, Weight: size * inspectionWeight}
	call.Args = []string{Prefix.Field(name), string(cursor), strconv.Itoa(size)}
	return script.TypedCall[Page]{Call: call, Parse: parsePage}
}

func parsePage(next string, entries []string) (Page, error) {
	page := Page{Next: script.Cursor(next)}
	for _, text := range entries {
		s := script.Scanner{Rest: text}
		page.Entries = append(page.Entries, scanEntry(&s))
		if s.Bad {
			return Page{}, ErrDamaged
		}
	}
	return page, nil
}

// Revoke tells the entries of the given keys to let go, and leaves each a tombstone
// for the namespace's lease and the extra time. They keep their grants.
func Revoke(name string, keys []string, extra time.Duration) script.TypedCall[script.None] {
	call := script.Call{Module: "lock.admin", Function: "revoke", SharedKey: IndexKey}
	call.Weight = revocationWeight * (1 + len(keys))
	call.Args = append([]string{Prefix.Field(name), strconv.FormatInt(extra.Milliseconds(), 10)}, keys...)
	return script.WithoutResult(call)
}
