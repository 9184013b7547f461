package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
)

var (
	unobserved    = progressing("its controller has not reported on the latest change yet")
	notUnderstood = unknown("its status has no condition or state that weir understands")
)

// stateKeys name the fields that hold an object's state in a word.
var stateKeys = []string{"phase", "state", "status", "health"}

// byConvention reads a status by the habits that most operators share.
//
// The parts that speak for the whole object decide, and the worst of them wins. Where there is none, conditions about
// single steps and counts of replicas decide. A status in which nothing is understood is unknown.
func byConvention(fields object.Fields) object.Health {
	status := fields.Map("status")
	if len(status) == 0 {
		return Unreported
	}
	generation := number(fields, "metadata", "generation")
	conditions := readConditions(status.Maps("conditions"), generation)
	if isOutdated(status, generation) {
		// Some controllers advance the status's generation only when they succeed, but date each condition.
		if conditions.current {
			return cmp.Or(ifFailed(conditions.overall()), unobserved)
		}
		return unobserved
	}
	state, unrecognised := ofState(status)
	whole := Worst(conditions.summary, state, ofFlags(status))
	parts := partsOf(status)
	wrongPart := ofPartStates(parts)
	if conditions.summary == healthy {
		if wrongPart.Condition == object.Failing {
			// The controller may rightly hold that the part does not matter, or may mean only that it has done its work.
			whole = Worst(whole, unknown("its conditions are in order, but "+wrongPart.Reason))
		}
		return Worst(conditions.alarm, whole)
	}
	details := Worst(conditions.detail, ofPartConditions(parts, generation), ofOtherStates(status), ofErrors(status))
	replicas := ofReplicas(fields)
	switch whole {
	case healthy:
		// A phase such as Running often stays while what it has started is not ready.
		whole = Worst(whole, conditions.unmet, replicas)
	case none:
		// A word that is not understood may be a bad one, so no detail can make the object healthy.
		whole = Worst(details, replicas, unrecognised)
	}
	health := Worst(conditions.alarm, whole, ifFailed(details), wrongPart)
	if health == none && !hasVerdict(status, parts) {
		return noVerdict
	}
	return cmp.Or(health, notUnderstood)
}

// hasVerdict reports whether a status or one of its parts has conditions or a state, understood or not.
func hasVerdict(status object.Fields, parts []part) bool {
	for key := range status {
		if key == "conditions" || namesState(key) && status.Text(key) != "" {
			return true
		}
	}
	return slices.ContainsFunc(parts, func(p part) bool { return hasVerdict(p.fields, nil) })
}

// namesState recognises keys such as phase and currentState.
func namesState(key string) bool {
	words := wordsOf(key)
	return len(words) > 0 && slices.Contains(stateKeys, words[len(words)-1])
}

// isOutdated reports whether a status is about an earlier spec. Some controllers write the generation as text, and
// some write a hash there, which tells nothing.
func isOutdated(status object.Fields, generation int64) bool {
	seen, err := strconv.ParseInt(fmt.Sprint(status["observedGeneration"]), 10, 64)
	return err == nil && seen < generation
}

// ofState reads fields such as phase and health.status. Its second result tells of the first word that it does not
// understand.
func ofState(status object.Fields) (health, unrecognised object.Health) {
	read := func(name string, holder object.Fields, word string) {
		if word == "" {
			return
		}
		one := ofWord(name, word, holder)
		health = Worst(health, one)
		if one == none {
			unrecognised = cmp.Or(unrecognised, unknown(fmt.Sprintf("weir does not know what %s %q means", name, word)))
		}
	}
	for _, key := range stateKeys {
		read(key, status, status.Text(key))
		for _, inner := range stateKeys {
			read(key+"."+inner, status.Map(key), status.Text(key, inner))
		}
	}
	return health, unrecognised
}

// ofOtherStates reads fields such as updateStatus and applicationState.state, which may be about only a part.
func ofOtherStates(status object.Fields) object.Health {
	health := none
	for _, key := range slices.Sorted(maps.Keys(status)) {
		if !namesState(key) || slices.Contains(stateKeys, key) || isHistory(key) {
			continue
		}
		health = Worst(health, ofWord(key, status.Text(key), status))
		for _, inner := range stateKeys {
			health = Worst(health, ofWord(key+"."+inner, status.Text(key, inner), status.Map(key)))
		}
	}
	return health
}

// ofWord judges one field's value. The holder is the mapping that has the field, and maybe a message beside it.
func ofWord(name, word string, holder object.Fields) object.Health {
	reason := joined(": ", name+" is "+word, explanation(holder))
	switch senseOf(word) {
	case good:
		return healthy
	case busy, lacking:
		return progressing(reason)
	case halted:
		return unknown(reason)
	case bad:
		health := failed(joined(": ", name+" is "+word, cmp.Or(errorText(holder), explanation(holder), complaint(holder))))
		health.Retrying = !hasAny(wordsOf(word), finalWords)
		return health
	default:
		return none
	}
}

// complaint is the message of the first condition that is not in order, for a phase that has none of its own.
func complaint(status object.Fields) string {
	read := readConditions(status.Maps("conditions"), 0)
	return Worst(read.alarm, read.summary, read.detail).Reason
}

// ofFlags reads booleans such as ready.
func ofFlags(status object.Fields) object.Health {
	health := none
	for _, key := range []string{"ready", "readyToUse", "healthy", "available"} {
		switch status[key] {
		case true:
			health = Worst(health, healthy)
		case false:
			health = Worst(health, progressing(joined(": ", key+" is false", explanation(status))))
		}
	}
	return health
}

func ofErrors(status object.Fields) object.Health {
	if text := errorText(status); text != "" {
		return retrying(text)
	}
	if errors, _ := status["errors"].([]any); len(errors) > 0 {
		text, _ := errors[0].(string)
		first, _ := errors[0].(map[string]any)
		return retrying(cmp.Or(text, explanation(first), "its status lists errors"))
	}
	return none
}

func errorText(status object.Fields) string {
	return strings.TrimSpace(cmp.Or(
		status.Text("error"), status.Text("error", "message"), status.Text("errorMessage"), status.Text("errMsg"),
		status.Text("failureMessage"), status.Text("failureReason"),
	))
}

// ofReplicas reads the counts of a kind that is modelled on a Deployment.
func ofReplicas(fields object.Fields) object.Health {
	ready, counted := fields.Get("status", "readyReplicas").(int64)
	if !counted {
		ready, counted = fields.Get("status", "availableReplicas").(int64)
	}
	wanted, set := fields.Get("spec", "replicas").(int64)
	if !set {
		wanted, set = fields.Get("status", "replicas").(int64)
	}
	switch unavailable := number(fields, "status", "unavailableReplicas"); {
	case !counted && unavailable > 0:
		return progressing(fmt.Sprintf("Unavailable: %d", unavailable))
	case !counted || !set:
		return none
	case ready < wanted:
		return progressing(fmt.Sprintf("Ready: %d/%d", ready, wanted))
	}
	return healthy
}
