package scheduler

// Knows reports whether the scheduler keeps anything for a name.
func (s *Scheduler) Knows(name string) bool { return s.watches[name] != nil }
