package health

import (
	"cmp"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// The reasons that a HelmRelease's Deployed condition has while its objects are not healthy.
// helm-operator's CRD allows no condition of our own.
const (
	objectsProgressing = "ObjectsProgressing"
	objectsFailed      = "ObjectsFailed"
	objectsUnknown     = "ObjectsUnknown"
)

// retryingMark stands for Health.Retrying at the end of that condition's message.
const retryingMark = " (retrying)"

var releaseActions = map[string]string{
	"Installing": "installing", "Upgrading": "upgrading", "Testing": "testing", "RollingBack": "rolling back",
}

// ReleaseCause is what a HelmRelease's condition says after its set phrase, or else that phrase.
func ReleaseCause(message string) string {
	_, cause, _ := strings.Cut(message, "'. ")
	return cmp.Or(cause, message)
}

// DeployedReason gives the reason and the cause with which a HelmRelease's Deployed condition tells of the health of
// its objects. OfRelease reads them back. Both are empty while the objects are healthy.
func DeployedReason(objects object.Health) (reason, cause string) {
	switch objects.Condition {
	case object.Progressing:
		return objectsProgressing, objects.Reason
	case object.Unknown:
		return objectsUnknown, objects.Reason
	case object.Failing:
		if objects.Retrying {
			return objectsFailed, objects.Reason + retryingMark
		}
		return objectsFailed, objects.Reason
	}
	return "", ""
}

// OfRelease reads a HelmRelease's status, whether weir or helm-operator wrote it.
func OfRelease(release object.Fields) object.Health {
	health := ofReleaseStatus(release)
	health.Reason = redact.URLs(health.Reason) // It is not cut, since Helm gives the cause last.
	return health
}

func ofReleaseStatus(release object.Fields) object.Health {
	phase := release.Text("status", "phase")
	if doing := releaseActions[phase]; doing != "" {
		for _, c := range release.Maps("status", "conditions") {
			_, awaited, says := strings.Cut(c.Text("message"), "'. ")
			if says && c.Text("reason") == phase {
				doing += ": " + awaited
			}
		}
		return progressing(doing)
	}
	released := conditionOf(release, "Released")
	switch {
	case !observed(release):
		return progressing("the change has not been released yet")
	case isFalse(released):
		return failed(ReleaseCause(released.Text("message")))
	case !isTrue(released):
		return progressing(cmp.Or(ReleaseCause(released.Text("message")), "not released yet"))
	}
	return ofReleasedObjects(conditionOf(release, "Deployed"))
}

func ofReleasedObjects(deployed object.Fields) object.Health {
	cause := ReleaseCause(deployed.Text("message"))
	switch deployed.Text("reason") {
	case objectsProgressing:
		return progressing(cause)
	case objectsUnknown:
		return unknown(cause)
	case objectsFailed:
		if rest, marked := strings.CutSuffix(cause, retryingMark); marked {
			return retrying(rest)
		}
		return failed(cause)
	}
	return healthy
}
