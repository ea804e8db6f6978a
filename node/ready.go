package node

// Ready returns nil while a majority of the nodes is in service, and otherwise
// [ErrNoQuorum] with each node's cause. From the start of [Group.Shutdown] it
// returns [ErrClosed].
//
// It answers from memory and never waits, so it suits a readiness probe. Even an
// idle group learns within seconds that a node is dead or hung.
func (g *Group) Ready() error {
	if g.inner.ShuttingDown() || g.closing.Load() {
		return ErrClosed
	}
	causes := make([]error, len(g.nodes))
	for i, n := range g.nodes {
		causes[i] = n.State().OutOfService()
	}
	return g.inner.FailureOfMajority(causes)
}
