package store

import (
	"strconv"
	"strings"
	"time"
)

// Ping does nothing. Its batch shows the node's marker, like any other.
func Ping() Op[None] { return Op[None]{Call{"ping", nil, 1}, decodeNone} }

// Check fails if the user may not run some command of the script.
func Check() Op[None] { return Op[None]{Call{"check", nil, 10}, decodeNone} }

// Info returns the fields of INFO's server, memory and persistence sections.
func Info() Op[map[string]string] {
	return Op[map[string]string]{Call{"info", nil, 20}, func(_ string, sections []string) (map[string]string, error) {
		fields := map[string]string{}
		for line := range strings.Lines(strings.Join(sections, "\n")) {
			if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
				fields[name] = value
			}
		}
		return fields, nil
	}}
}

// Volunteer reports whether, for the next term, catching the node up falls to this group.
func Volunteer(term time.Duration) Op[bool] {
	return Op[bool]{Call{"volunteer", []string{strconv.FormatInt(term.Milliseconds(), 10)}, 1},
		func(text string, _ []string) (bool, error) { return text == "1", nil }}
}

// A Page is a part of a list of names.
type Page struct {
	Names []string
	Next  Cursor // empty after the last page
}

// A Cursor is a place in a listing. The empty Cursor is its start.
type Cursor string

// List returns the page of a kind's names that starts at cursor. A name may
// come twice.
func List(kind Kind, cursor Cursor) Op[Page] {
	if cursor == "" {
		cursor = "0"
	}
	return Op[Page]{Call{"list", []string{string(kind), string(cursor)}, MaxWeight / 4}, decodePage}
}

// Sweep clears dead locks and groups from the next page of the hash, if a pass
// is due, and returns the latches on it that have lapsed.
func Sweep() Op[Page] { return Op[Page]{Call{"sweep", nil, MaxWeight / 2}, decodePage} }

func decodePage(cursor string, names []string) (Page, error) {
	if cursor == "0" {
		cursor = ""
	}
	return Page{names, Cursor(cursor)}, nil
}
