package queue

import "github.com/quorate/quorate/internal/script"

// A Reply is a node's answer to a Batch.
type Reply struct {
	ReviewDue bool           // the node has work left on contended locks, which any batch continues
	Sessions  []SessionReply // one per heartbeat
	// Statuses are those of the first commands. The others have not run: the node
	// has had no time for them, or a session has expired.
	Statuses []Status
}

// A SessionReply answers a heartbeat.
type SessionReply struct {
	Expired   bool
	Pages     [][]Notification // of the inbox: those that follow the heartbeat's
	MorePages bool             // than the reply has room for
}

// A reply is replyDone or replyReviewDue, one of the following for each heartbeat, and the statuses.
//
//	replyDone
//	replyExpired
//	replyPages<count>,<page>;...<morePages or noMorePages>
const (
	replyDone      = '.'
	replyReviewDue = '+'
	replyExpired   = 'E'
	replyPages     = 'P'
	morePages      = '>'
	noMorePages    = '.'
)

// Decode returns the reply to the batch. It is good until the next Decode.
func (b *Batch) Decode(result script.Result) (*Reply, error) {
	if err := result.Err(); err != nil {
		return nil, err
	}
	s := script.Scanner{Rest: result.Text()}
	r := &b.reply
	head := s.Byte()
	s.Check(head == replyDone || head == replyReviewDue)
	r.ReviewDue = head == replyReviewDue
	r.Sessions = r.Sessions[:0]
	for range b.Heartbeats {
		r.Sessions = append(r.Sessions, scanSessionReply(&s))
	}
	r.Statuses = r.Statuses[:0]
	for s.More() {
		r.Statuses = append(r.Statuses, scanStatus(&s))
	}
	if s.Bad || len(r.Statuses) > len(b.Commands) {
		return nil, script.ErrBadReply
	}
	return r, nil
}

func scanSessionReply(s *script.Scanner) (r SessionReply) {
	code := s.Byte()
	if code != replyPages {
		s.Check(code == replyDone || code == replyExpired)
		return SessionReply{Expired: code == replyExpired}
	}
	for pages := s.Number(','); pages > 0 && !s.Bad; pages-- {
		page := script.Scanner{Rest: s.Until(';')}
		r.Pages = append(r.Pages, scanPage(&page))
		s.Check(!page.Bad)
	}
	ending := s.Byte()
	s.Check(ending == morePages || ending == noMorePages)
	r.MorePages = ending == morePages
	return r
}
