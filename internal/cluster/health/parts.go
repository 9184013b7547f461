package health

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/object"
)

// part is a mapping one level down in a status, or an item of a list there: a route has one for each of its parents.
type part struct {
	name   string
	fields object.Fields
}

func partsOf(status object.Fields) []part {
	var parts []part
	for _, key := range slices.Sorted(maps.Keys(status)) {
		if key == "conditions" || isHistory(key) {
			continue
		}
		for _, fields := range append(status.Maps(key), status.Map(key)) {
			if fields != nil {
				name := cmp.Or(fields.Text("name"), fields.Text("parentRef", "name"), fields.Text("ancestorRef", "name"))
				parts = append(parts, part{joined(" ", key, name), fields})
			}
		}
	}
	return parts
}

// isHistory reports whether a field is about another time than the present.
func isHistory(key string) bool {
	return hasAny(wordsOf(key), []string{"desired", "history", "last", "previous", "target"})
}

// named puts the part's name before a reason.
func (p part) named(health object.Health) object.Health {
	if health.Reason != "" {
		health.Reason = p.name + ": " + health.Reason
	}
	return health
}

// ofPartConditions counts an outdated list only if all are, since a parent that has left the spec may leave its
// entry behind.
func ofPartConditions(parts []part, generation int64) object.Health {
	current, outdated := none, none
	for _, p := range parts {
		read := readConditions(p.fields.Maps("conditions"), generation)
		if read.outdated && !read.current {
			outdated = Worst(outdated, p.named(read.overall()))
		} else {
			current = Worst(current, p.named(read.overall()))
		}
	}
	return cmp.Or(current, outdated)
}

// ofPartStates gives what is wrong with any part: a state that is a failure, or a health that is less than good.
// A part that is in order says nothing of the whole.
func ofPartStates(parts []part) object.Health {
	worst := none
	for _, p := range parts {
		state, _ := ofState(p.fields)
		if state.Condition == object.Failing {
			worst = Worst(worst, p.named(retrying(state.Reason)))
		} else if word := p.fields.Text("health"); word != "" && senseOf(word) != good {
			worst = Worst(worst, p.named(cmp.Or(ofWord("health", word, p.fields), unknown("health is "+word))))
		}
	}
	return worst
}
