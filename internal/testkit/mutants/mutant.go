package main

import (
	"cmp"
	"fmt"
	"slices"
)

// A mutant is the library without one rule. It names no file, identifier or test:
// comments that carry its id mark the rule's code and its tests.
type mutant struct {
	id         string // such as "lock/yield-forgets-grant"
	rule       string // one sentence
	edits      []edit
	properties []string // the random properties that may notice
	// vital marks a rule whose removal gives two holders or an early Done, or breaks
	// another guarantee that only the search checks. The search must notice.
	vital bool
}

func catalog() []mutant {
	return slices.Concat(lockMutants, queueMutants, sessionMutants, sharingMutants,
		latchMutants, recipeMutants, membershipMutants, shutdownMutants, scriptMutants, upgradeMutants, shardMutants)
}

// A change replaces some tokens of a file.
type change struct {
	file *source
	span
	text string
}

func (c change) String() string {
	return fmt.Sprintf("%s\n    - %s\n    + %s", c.file.position(c.from), c.file.textOf(c.span), c.text)
}

// changes finds the mutant's edits in the repository.
func (m mutant) changes(repo *repository) ([]change, error) {
	var changes []change
	for _, e := range m.edits {
		name := e.anchorName(m.id)
		if len(repo.anchors[name]) == 0 {
			return nil, fmt.Errorf(`no comment says "Rule: %s"`, name)
		}
		for _, a := range repo.anchors[name] {
			c, err := e.find(e, a, m.declaredNames(a.file.language))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", a, err)
			}
			changes = append(changes, c)
		}
	}
	return changes, nil
}

// declaredNames returns the variables that the mutant's new code declares.
func (m mutant) declaredNames(lang *language) []string {
	var names []string
	for _, e := range m.edits {
		names = append(names, lang.declaredNames(e.new)...)
	}
	return names
}

// apply returns the text of each file that the mutant changes, by its path.
func (m mutant) apply(repo *repository) (map[string]string, error) {
	changes, err := m.changes(repo)
	if err != nil {
		return nil, err
	}
	// Going backwards keeps the offsets of the remaining changes valid.
	slices.SortFunc(changes, func(a, b change) int {
		return cmp.Or(cmp.Compare(a.file.path, b.file.path), cmp.Compare(b.from, a.from))
	})
	texts := map[string]string{}
	for i, c := range changes {
		text, changed := texts[c.file.path]
		if !changed {
			text = c.file.text
		}
		if changed && c.to > changes[i-1].from {
			return nil, fmt.Errorf("%s: two edits overlap", c.file.position(c.from))
		}
		start, end := c.file.offsets(c.span)
		texts[c.file.path] = text[:start] + c.text + text[end:]
	}
	for path, text := range texts {
		if err := languageOf(path).checkSyntax(path, text); err != nil {
			return nil, fmt.Errorf("the edited code does not parse: %w", err)
		}
	}
	return texts, nil
}
