package health

import (
	"regexp"
	"slices"
	"strings"
)

// sense is what a phase, a state or a condition's reason means, judged by its words.
type sense int

const (
	unclear sense = iota
	good
	// busy is work under way, and lacking is something good that is not there, with no word on why.
	busy
	lacking
	// halted is stopped on purpose.
	halted
	bad
)

var (
	badWords = strings.Fields(`aborted backoff broken cannot conflict conflicted crash crashed crashing degraded denied
		err error errored errors exceeded fail failed failing failure failures fatal forbidden illegal invalid lost
		misconfigured red refused rejected stalled terminal timedout timeout unable unauthorized unhealthy unreachable
		unrecoverable unsupported violation`)
	// finalWords are the bad ones that a controller does not come back from by itself.
	finalWords = strings.Fields(`aborted failed fatal invalid rejected terminal unrecoverable`)
	busyWords  = strings.Fields(`applying awaiting bootstrapping building configuring creating deleting deploying
		finalising finalizing initialising initializing inprogress installing issuing migrating new pending
		preparing processing progress progressing promoting provisioning queued reconciling recovering requested
		restarting restoring rolling scaling scheduled scheduling starting stopping submitted syncing terminating
		updating upgrading wait waiting`)
	haltedWords = strings.Fields(`canceled cancelled disabled hibernated inactive paused stopped suspended`)
	goodWords   = strings.Fields(`accepted active admitted applied approved available bound complete completed compliant
		connected created deployed done established exists finished green healthy installed ok online operational
		programmed provisioned ready reconciled running stable succeeded success successful synced synchronized
		uptodate valid`)
	lackingWords = strings.Fields(`notready offline outofsync unavailable unready warn yellow`)
	negations    = strings.Fields(`no non not partially without`)

	wordPattern = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)
	// A capital before a small letter begins a word, even after other capitals, as in "TLSError".
	wordStart = regexp.MustCompile(`[A-Z][a-z]`)
	phrases   = strings.NewReplacer(
		"up to date", "uptodate", "out of sync", "outofsync", "timed out", "timedout", "back off", "backoff",
		"not found", "failed", "non compliant", "violation",
	)
)

// wordsOf splits "UpdateFailed", "update_failed" and "Update failed" alike, into lower case. A set phrase comes
// out as one word of the same sense.
func wordsOf(text string) []string {
	words := wordPattern.FindAllString(wordStart.ReplaceAllString(text, " $0"), -1)
	return strings.Fields(phrases.Replace(strings.ToLower(strings.Join(words, " "))))
}

// senseOf lets a bad word outweigh any other, so that "UpgradingFailed" is bad. Only the last word can make a text
// good, so that "ReadyForReview" is unclear.
func senseOf(text string) sense {
	words := wordsOf(text)
	switch {
	case len(words) == 0:
		return unclear
	case saysBad(words):
		return bad
	case hasAny(words, haltedWords):
		return halted
	case hasAny(words, lackingWords):
		return lacking
	case endsWell(words) && words[0] == "new":
		// As in a Deployment's "NewReplicaSetAvailable", which many operators copy.
		return good
	case hasAny(words, busyWords) && !isFinished(words):
		return busy
	case endsWell(words) && hasAny(words, negations):
		return lacking
	case endsWell(words):
		return good
	}
	return unclear
}

// saysBad skips a word that is negated, as in "NoErrors".
func saysBad(words []string) bool {
	for i, word := range words {
		negated := i > 0 && words[i-1] != "partially" && slices.Contains(negations, words[i-1])
		if slices.Contains(badWords, word) && !negated {
			return true
		}
	}
	return false
}

func endsWell(words []string) bool { return slices.Contains(goodWords, words[len(words)-1]) }

// isFinished recognises work that is over, as in "ProvisioningSucceeded".
func isFinished(words []string) bool {
	return len(words) == 2 && slices.Contains([]string{"complete", "completed", "succeeded", "successful"}, words[1])
}

func hasAny(words, among []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(among, word) })
}
