package store

import (
	"strconv"
	"strings"
)

func appendHex(text []byte, n uint64, width int) []byte {
	for shift := 4 * (width - 1); shift >= 0; shift -= 4 {
		text = append(text, "0123456789abcdef"[n>>shift&15])
	}
	return text
}

func appendDecimal(text []byte, n uint64, width int) []byte {
	text = append(text, make([]byte, width)...)
	for i := len(text) - 1; i >= len(text)-width; i-- {
		text[i], n = byte('0'+n%10), n/10
	}
	return text
}

// A scanner takes a text apart. After its first mismatch it stays bad, so that
// a decoder checks only once.
type scanner struct {
	rest string
	bad  bool
}

func (s *scanner) take(n int) (field string) {
	if n < 0 || n > len(s.rest) {
		s.rest, s.bad = "", true
		return ""
	}
	field, s.rest = s.rest[:n], s.rest[n:]
	return field
}

func (s *scanner) until(separator byte) string {
	field := s.take(strings.IndexByte(s.rest, separator))
	s.take(1)
	return field
}

// skip takes prefix, if that is what comes next.
func (s *scanner) skip(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

func (s *scanner) byte() byte {
	if field := s.take(1); field != "" {
		return field[0]
	}
	return 0
}

func (s *scanner) unsigned(field string, base int) uint64 {
	n, err := strconv.ParseUint(field, base, 64)
	s.check(err == nil)
	return n
}

// number reads a decimal number that is not negative, and its separator.
func (s *scanner) number(separator byte) int64 {
	n, err := strconv.ParseUint(s.until(separator), 10, 63)
	s.check(err == nil)
	return int64(n)
}

func (s *scanner) check(ok bool) { s.bad = s.bad || !ok }

func (s *scanner) more() bool { return !s.bad && s.rest != "" }

func (s *scanner) err(what string) error {
	if s.bad {
		return damaged(what)
	}
	return nil
}

func digit(flag bool) string {
	if flag {
		return "1"
	}
	return "0"
}
