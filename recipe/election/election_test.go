package election_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/recipe/election"
	"github.com/quorate/quorate/rwlock"
)

const (
	lease = 3 * time.Second
	// promptly is how soon a follower normally hears of a new leader.
	promptly = 100 * time.Millisecond
)

func run(t *testing.T, nodes int, test func(*testing.T, *site.Site)) {
	t.Helper()
	t.Parallel()
	site.Run(t, site.Options{Nodes: nodes, Lease: lease}, test)
}

func primary(p *site.Process) *election.Election { return election.New(p.Group, "primary") }

func win(t *testing.T, p *site.Process, value string) *rwlock.Lease {
	t.Helper()
	return site.Value(primary(p).Campaign(site.Context(t), value))(t)
}

// stand returns once a candidate waits. The channel gets its lease.
func stand(t *testing.T, p *site.Process, value string) <-chan *rwlock.Lease {
	won := make(chan *rwlock.Lease, 1)
	go func() {
		leadership, err := primary(p).Campaign(t.Context(), value)
		if err == nil {
			won <- leadership
		}
	}()
	time.Sleep(promptly)
	return won
}

func follow(t *testing.T, p *site.Process) <-chan election.Leader {
	leaders := make(chan election.Leader, 100)
	go func() {
		for leader, err := range primary(p).Observe(t.Context()) {
			if err == nil {
				leaders <- leader
			}
		}
	}()
	time.Sleep(promptly)
	return leaders
}

func wantToHear(t *testing.T, leaders <-chan election.Leader, value string, limit time.Duration) {
	t.Helper()
	select {
	case leader := <-leaders:
		site.Equal(t, "the observed leader", leader.Value, value)
	case <-time.After(limit):
		t.Fatalf("a follower has not heard of %s after %v", value, limit)
	}
}

func wantLeader(t *testing.T, p *site.Process, value string, leadership *rwlock.Lease) {
	t.Helper()
	want := election.Leader{Value: value, Token: site.Value(leadership.Token(site.Context(t)))(t)}
	site.Equal(t, "the leader", site.Value(primary(p).Leader(site.Context(t)))(t), want)
}

func wantNoLeader(t *testing.T, p *site.Process) {
	t.Helper()
	site.WantError(t, site.ErrorOf(primary(p).Leader(site.Context(t))), election.ErrNoLeader)
}

func TestE1ValuesComeBackWholeFromRealServers(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Real: true})
	candidate := s.Join()
	follower := s.Join()
	leaders := follow(t, follower)
	for _, value := range []string{"", " a b\n", "\x00\xff名前", strings.Repeat("v", 16<<10)} {
		wantNoLeader(t, candidate)
		leadership := win(t, candidate, value)
		wantLeader(t, follower, value, leadership)
		wantToHear(t, leaders, value, site.Timeout)
		site.Must(t, leadership.Unlock(site.Context(t)))
	}
}

func TestE1SplitVoteHasNoLeader(t *testing.T) {
	run(t, 3, func(t *testing.T, s *site.Site) {
		s.AwaitFullService()
		follower := s.Join()
		leaders := follow(t, follower)
		candidates := []*site.Process{s.Join(), s.Join()}
		s.Kill(2)
		for i, p := range candidates {
			p.Link(i).Stall()
			stand(t, p, fmt.Sprint("candidate ", i))
		}
		wantNoLeader(t, follower)
		site.NotYet(t, "a leader is observed", leaders)

		candidates[0].Heal()
		candidates[1].Crash()
		wantToHear(t, leaders, "candidate 0", 2*lease)
	})
}

// Checks: value/ends-with-its-entry
func TestE1DeadLeaderIsNamedForALeaseAtMost(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		follower := s.Join()
		dying := s.Join()
		win(t, dying, "dying")
		dying.Crash()
		time.Sleep(lease + promptly)
		wantNoLeader(t, follower)
		wantLeader(t, follower, "next", win(t, follower, "next"))
	})
}

// Checks: value/majority-overrules
func TestE1NodeThatMissedTheResignationIsOverruled(t *testing.T) {
	run(t, 3, func(t *testing.T, s *site.Site) {
		s.AwaitFullService()
		follower := s.Join()
		p := s.Join()
		leadership := win(t, p, "resigning")
		time.Sleep(promptly)
		p.Link(0).Cut()
		follower.Link(1).Delay(time.Millisecond, time.Millisecond)
		site.Must(t, leadership.Unlock(site.Context(t)))
		wantNoLeader(t, follower)
	})
}

// Checks: value/is-stored-again
func TestE1LeaderIsKnownAfterARollingRestart(t *testing.T) {
	run(t, 3, func(t *testing.T, s *site.Site) {
		p := s.Join()
		p.AwaitFullService()
		leadership := win(t, p, "steady")
		for i := range 3 {
			s.Restart(i)
			time.Sleep(lease)
			p.AwaitFullService()
		}
		wantLeader(t, s.Join(), "steady", leadership)
	})
}

// Checks: value/watchers-are-woken
func TestE2FollowersHearOfEachLeaderInTurn(t *testing.T) {
	run(t, 3, func(t *testing.T, s *site.Site) {
		s.AwaitFullService()
		here := s.Join()
		there := s.Join()
		followers := []<-chan election.Leader{follow(t, here), follow(t, here), follow(t, there)}
		leadership := win(t, here, "0")
		successors := []<-chan *rwlock.Lease{stand(t, here, "1"), stand(t, there, "2"), stand(t, there, "3")}
		s.Pause(0)
		for i, successor := range successors {
			for _, leaders := range followers {
				wantToHear(t, leaders, fmt.Sprint(i), promptly)
			}
			site.Must(t, leadership.Unlock(site.Context(t)))
			leadership = site.Receive(t, "the next candidate wins", successor)
		}
		wantToHear(t, follow(t, there), "3", promptly)
	})
}

func TestE2FollowerMakesUpForLostPushesAndAnOutage(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		p := s.Join()
		follower := s.Join()
		leaders := follow(t, follower)
		follower.Link(0).DropPushes()
		leadership := win(t, p, "unannounced")
		wantToHear(t, leaders, "unannounced", lease/2)

		follower.OnEveryLink((*proptest.Link).Cut)
		site.WantError(t, site.ErrorOf(primary(follower).Leader(site.Context(t))), node.ErrNoQuorum)
		site.Must(t, leadership.Unlock(site.Context(t)))
		win(t, p, "unseen")
		time.Sleep(2 * lease)
		follower.Heal()
		wantToHear(t, leaders, "unseen", lease)
	})
}

func TestE2FrozenFollowerDelaysNobody(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		p := s.Join()
		frozen := s.Join()
		follow(t, frozen)
		leaders := follow(t, s.Join())
		frozen.Pause()
		for _, value := range []string{"first", "second"} {
			leadership := site.Value(primary(p).Campaign(site.Within(t, promptly), value))(t)
			wantToHear(t, leaders, value, promptly)
			site.Must(t, leadership.Unlock(site.Context(t)))
		}
	})
}

func TestObserveEndsWithItsContextOrItsGroup(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		p := s.Join()
		lastError := func(ctx context.Context) (last error) {
			for _, err := range primary(p).Observe(ctx) {
				last = err
			}
			return last
		}
		site.WantError(t, lastError(site.Within(t, promptly)), context.DeadlineExceeded)
		ended := make(chan error, 1)
		go func() { ended <- lastError(t.Context()) }()
		site.NotYet(t, "Observe ends", ended)
		p.Leave()
		site.WantError(t, site.Receive(t, "Observe ends", ended), node.ErrClosed)
	})
}

func TestLeadEndsWhenTheLeaderIsRevoked(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		p := s.Join()
		site.Value(rwlock.New(p.Group, "primary").Lock(site.Context(t)))(t) // the user's, and unrelated
		err := primary(p).Lead(site.Context(t), "stuck", func(ctx context.Context) error {
			site.Value(rwlock.New(p.Group, "primary", rwlock.WithScope("election")).Revoke(site.Context(t)))(t)
			<-ctx.Done()
			wantNoLeader(t, p)
			return nil
		})
		site.WantError(t, err, rwlock.ErrLost)
		site.WantErrorText(t, err, `election "primary"`)
	})
}

func TestWrongArgumentsAreRefusedAtOnce(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		p := s.Join()
		win(t, p, "in the way")
		_, err := primary(p).Campaign(site.Within(t, promptly), strings.Repeat("v", 16<<10+1))
		site.WantErrorText(t, err, "16,384")
		for _, wrong := range []*election.Election{election.New(nil, "a"), election.New(p.Group, "")} {
			site.WantError(t, site.ErrorOf(wrong.Campaign(t.Context(), "")), node.ErrConfig)
			site.WantError(t, site.ErrorOf(wrong.Leader(t.Context())), node.ErrConfig)
			for _, err := range wrong.Observe(t.Context()) {
				site.WantError(t, err, node.ErrConfig)
			}
		}
	})
}

func TestErrorOfObserveNamesTheElection(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		var err error
		for _, err = range primary(s.Join()).Observe(site.Within(t, time.Second)) {
			site.WantError(t, err, context.DeadlineExceeded)
		}
		site.WantErrorText(t, err, `election "primary": `)
	})
}
