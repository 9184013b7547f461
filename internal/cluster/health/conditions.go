package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
)

var (
	// summaryTypes say whether the object as a whole works. False may be a passing state.
	summaryTypes = []string{"Ready", "Available", "Healthy", "Programmed"}
	// verdictTypes say whether the controller could do what the spec asks. False is a failure.
	verdictTypes = []string{"Accepted", "Admitted", "Reconciled", "ResolvedRefs", "Succeeded", "Synced", "Valid"}
	// finalTypes tell of a failure that more waiting will not mend.
	finalTypes = []string{"Failed", "InvalidSpec", "Stalled", "Succeeded"}
)

// conditions is what one list of conditions says, by how much each part counts.
type conditions struct {
	// summary is from the conditions that speak for the whole object.
	summary object.Health
	// alarm is a failure, or work under way, that counts whatever the summary says.
	alarm object.Health
	// detail is from conditions about one step or part, which count only where nothing speaks for the whole.
	detail object.Health
	// unmet is the worst of those details that are plainly False.
	unmet object.Health
	// current and outdated are set if any condition says that it is about this generation, or an earlier one.
	current, outdated bool
}

func readConditions(list []object.Fields, generation int64) conditions {
	var all conditions
	for _, c := range list {
		seen := number(c, "observedGeneration")
		if seen > 0 && seen < generation {
			all.outdated = true
			if slices.Contains(summaryTypes, c.Text("type")) {
				all.summary = Worst(all.summary, unobserved)
			}
			continue
		}
		all.current = all.current || seen > 0
		all.add(c)
	}
	if all.outdated && !all.current {
		all.summary = Worst(all.summary, unobserved)
	}
	return all
}

func (all *conditions) add(c object.Fields) {
	name := c.Text("type")
	switch meaning := senseOfType(name); {
	case truth(c) == "":
		// Such a list is a log of what has happened, and not the present state.
	case slices.Contains(summaryTypes, name):
		all.summary = Worst(all.summary, ofPositive(c))
	case slices.Contains(verdictTypes, name):
		health := ofVerdict(c)
		all.detail = Worst(all.detail, health)
		all.alarm = Worst(all.alarm, ifFailed(health))
	case meaning == bad, meaning == lacking:
		all.alarm = Worst(all.alarm, ofNegative(c))
		if name == "NotReady" && isFalse(c) {
			all.summary = Worst(all.summary, healthy)
		}
	case meaning == busy:
		all.alarm = Worst(all.alarm, ofActivity(c))
	case meaning == halted && isTrue(c):
		all.detail = Worst(all.detail, unknown(describe(c)))
	case meaning == good:
		all.detail = Worst(all.detail, ofPositive(c))
		if isFalse(c) {
			all.unmet = Worst(all.unmet, ofPositive(c))
		}
	default:
		all.detail = Worst(all.detail, ifFailed(ofPositive(c)))
	}
}

// senseOfType is that of a condition's type when its status is True.
func senseOfType(name string) sense {
	words := wordsOf(name[strings.LastIndexAny(name, "./")+1:])
	meaning := senseOf(strings.Join(words, " "))
	switch {
	case meaning == bad && endsWell(words):
		// As in "FailureDomainsReady".
		return good
	case meaning == good && slices.Contains([]string{"created", "exists", "active", "running"}, words[len(words)-1]):
		// These are true before an object works, or false while it is merely idle.
		return unclear
	case meaning == busy && !strings.HasSuffix(words[len(words)-1], "ing") && words[len(words)-1] != "progress":
		// As in "ScalingActive" and "PodScheduled".
		return unclear
	}
	return meaning
}

// ofPositive judges a condition that ought to be True. While it is not, only its reason tells a failure from a wait.
func ofPositive(c object.Fields) object.Health {
	switch {
	case isTrue(c) && strings.HasPrefix(c.Text("type"), "Complete") && senseOf(c.Text("reason")) == bad:
		// To be complete is not to have succeeded.
		return failed(describe(c))
	case isTrue(c):
		return healthy
	case c.Text("severity") == "Info", c.Text("severity") == "Warning":
	case senseOf(c.Text("reason")) == bad, isFalse(c) && c.Text("severity") == "Error":
		return retrying(describe(c))
	}
	return progressing(describe(c))
}

func ofVerdict(c object.Fields) object.Health {
	if !isFalse(c) {
		return ofPositive(c)
	}
	return failureUnlessExcused(c)
}

// ofNegative judges a condition that ought to be False, such as Degraded.
func ofNegative(c object.Fields) object.Health {
	if !isTrue(c) {
		return none
	}
	return failureUnlessExcused(c)
}

// failureUnlessExcused takes a condition at its word, unless its reason is that work is under way or is paused.
func failureUnlessExcused(c object.Fields) object.Health {
	switch senseOf(c.Text("reason")) {
	case busy:
		if c.Text("type") != "Stalled" {
			return progressing(describe(c))
		}
	case halted:
		return unknown(describe(c))
	default:
	}
	// A controller goes on trying, and the cause may be only that something else is not ready yet.
	if !slices.Contains(finalTypes, c.Text("type")) {
		return retrying(describe(c))
	}
	return failed(describe(c))
}

// ofActivity judges a condition such as Reconciling. Some operators leave Progressing True when all is done, and set
// it False when they give up, as a Deployment does.
func ofActivity(c object.Fields) object.Health {
	switch reason := senseOf(c.Text("reason")); {
	case isTrue(c) && reason != good:
		return progressing(describe(c))
	case isFalse(c) && reason == bad && c.Text("type") == "Progressing":
		return failed(describe(c))
	}
	return none
}

func describe(c object.Fields) string {
	reason := c.Text("reason")
	if reason == c.Text("type") {
		reason = ""
	}
	return joined(": ", fmt.Sprintf("%s=%v", c.Text("type"), c["status"]), reason, c.Text("message"))
}

// overall is the health of an object or a part that has nothing but these conditions.
func (all conditions) overall() object.Health {
	return Worst(all.alarm, cmp.Or(all.summary, all.detail))
}
