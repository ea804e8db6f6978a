package main

import "slices"

var inProcessContender = contender{
	name:  "sync.RWMutex",
	kind:  inProcess,
	locks: inProcessLocks,
	about: "no server: little more than the harness's own cost",
}

// redsyncContenders are the lock's rivals.
func redsyncContenders() []contender {
	return slices.DeleteFunc(slices.Clone(lockContenders), func(c contender) bool { return c.kind != rival })
}

func init() {
	besideReader := contender{
		name:  "quorate-beside-reader",
		kind:  ours,
		locks: quorateLocksBesideReader,
		about: "defaults, while the group holds another read lease on the name",
	}
	rows = append(rows, row{
		name:       "share-reader",
		about:      "a reader beside another of its group; the others take a free mutex",
		load:       lockLoad{clients: 1, goroutines: 1, readers: 1, oneName: true, newNamesForOthers: true},
		contenders: append([]contender{besideReader, inProcessContender}, redsyncContenders()...),
		headlines: []headline{
			shorter(medianWait, lowest(medianWait, rival)).want(atLeast(20)),
			own(scriptCalls).want(atMost(0.001)), // heartbeats remain
		},
	}, row{
		name:       "share-writers-64",
		about:      "one name, 1 client of 64 goroutines, no hold",
		load:       hotName(1, 64, 0),
		contenders: lockContenders,
		headlines:  hotHeadlines(10),
	})
}
