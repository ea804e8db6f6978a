package script

import (
	"strconv"
	"strings"
)

// Most of a script's time goes into making strings and printing numbers. So most
// stored numbers have a fixed width, and the script compares them as text.

// AppendHex appends the last width digits of n.
func AppendHex(text []byte, n uint64, width int) []byte {
	for shift := 4 * (width - 1); shift >= 0; shift -= 4 {
		text = append(text, "0123456789abcdef"[n>>shift&15])
	}
	return text
}

// AppendDecimal appends the last width digits of n.
func AppendDecimal(text []byte, n uint64, width int) []byte {
	text = append(text, make([]byte, width)...)
	for i := len(text) - 1; i >= len(text)-width; i-- {
		text[i] = byte('0' + n%10)
		n /= 10
	}
	return text
}

// Flag returns a boolean as it is stored.
func Flag(set bool) string {
	if set {
		return "1"
	}
	return "0"
}

// ParseFlag reads the result of a call that returns a Flag.
func ParseFlag(text string, _ []string) (bool, error) {
	set := text == Flag(true)
	if text != Flag(set) {
		return false, ErrBadReply
	}
	return set, nil
}

// A Scanner takes a text apart. After its first mismatch it stays Bad, so that
// a decoder checks only once.
type Scanner struct {
	Rest string
	Bad  bool
}

// Take returns the next n bytes.
func (s *Scanner) Take(n int) string {
	if n < 0 || n > len(s.Rest) {
		*s = Scanner{Bad: true}
		return ""
	}
	field := s.Rest[:n]
	s.Rest = s.Rest[n:]
	return field
}

// Until returns what comes before the next separator, and takes both.
func (s *Scanner) Until(separator byte) string {
	field := s.Take(strings.IndexByte(s.Rest, separator))
	s.Take(1)
	return field
}

// Skip takes prefix, if that is what comes next.
func (s *Scanner) Skip(prefix string) (found bool) {
	s.Rest, found = strings.CutPrefix(s.Rest, prefix)
	return found
}

// Byte returns the next byte.
func (s *Scanner) Byte() byte {
	field := s.Take(1)
	if field == "" {
		return 0
	}
	return field[0]
}

// Unsigned parses a field that has been taken.
func (s *Scanner) Unsigned(field string, base int) uint64 {
	n, err := strconv.ParseUint(field, base, 64)
	s.Check(err == nil)
	return n
}

// Number reads a decimal number that is not negative, and its separator.
func (s *Scanner) Number(separator byte) int64 {
	n, err := strconv.ParseUint(s.Until(separator), 10, 63)
	s.Check(err == nil)
	return int64(n)
}

// Flag reads what the function Flag writes, and its separator.
func (s *Scanner) Flag(separator byte) bool {
	field := s.Until(separator)
	set := field == Flag(true)
	s.Check(field == Flag(set))
	return set
}

// Check makes the scanner Bad unless ok.
func (s *Scanner) Check(ok bool) { s.Bad = s.Bad || !ok }

// More reports whether there is more to read.
func (s *Scanner) More() bool { return !s.Bad && s.Rest != "" }

// Err returns, if the scanner is Bad, the error that says what is damaged.
func (s *Scanner) Err(what string) error {
	if s.Bad {
		return Damaged(what)
	}
	return nil
}
