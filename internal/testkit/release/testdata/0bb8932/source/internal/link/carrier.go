package link

import (
	"fmt"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
)

// A Carrier is embedded in node.Group. Through it, Of reaches the Group inside,
// which thus stays out of that package's API.
type Carrier struct{ group *Group }

// Carry returns the Carrier of g.
func Carry(g *Group) Carrier { return Carrier{g} }

func (c Carrier) carried() *Group { return c.group }

// Of returns the Group inside a *node.Group, or nil for nil.
func Of[G interface {
	comparable
	carried() *Group
}](g G) *Group {
	var none G
	if g == none {
		return nil
	}
	return g.carried()
}

// CheckGroup returns an error if Of has found no group.
func CheckGroup(g *Group) error {
	if g == nil {
		return fmt.Errorf("%w: the group is nil; get one from node.Connect", quorum.ErrConfig)
	}
	return nil
}
