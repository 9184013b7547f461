// Package health judges how a live object is doing, from its fields alone. It makes no request and reads no clock.
//
// Kubernetes' own kinds have exact rules. A custom resource is read by the conventions that operators share, unless
// its kind is in the table of those that break them.
package health

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// maxReason bounds what is kept of a controller's message, since one is held in memory for each object.
const maxReason = 1000

var (
	// Unreported is the health of a custom resource that has no status.
	Unreported = unknown("no controller has reported on it")
	// noVerdict is that of one whose status has only facts, such as an address or a count.
	noVerdict = unknown("its status has no condition, phase or state")

	healthy = object.Health{Condition: object.Healthy}
)

// NeverReports recognises a custom resource whose health is unknown and will stay so, which is therefore not waited
// for. Either its controller has written a status that says nothing of health, or its kind has no status subresource.
func NeverReports(health object.Health, hasStatusSubresource bool) bool {
	return health == noVerdict || health == Unreported && !hasStatusSubresource
}

// Of judges one object. It does not change the fields.
func Of(kind object.GroupKind, fields object.Fields) object.Health {
	if kind == object.HelmRelease && len(fields.Map("status")) > 0 {
		return OfRelease(fields)
	}
	judge := ruleFor(kind)
	if kind.BuiltIn() {
		judge = func(fields object.Fields) object.Health { return ofBuiltIn(kind, fields) }
	}
	health := judge(fields)
	health.Reason = presentable(health.Reason)
	return health
}

func progressing(reason string) object.Health {
	return object.Health{Condition: object.Progressing, Reason: reason}
}

func failed(reason string) object.Health {
	return object.Health{Condition: object.Failing, Reason: reason}
}

// retrying is a failure that may pass with no change to the object.
func retrying(reason string) object.Health {
	return object.Health{Condition: object.Failing, Reason: reason, Retrying: true}
}

func unknown(reason string) object.Health {
	return object.Health{Condition: object.Unknown, Reason: reason}
}

// none is what a part of a status gives when it says nothing about health.
var none object.Health

// Worst gives the first of the most serious, or the zero value if there is none.
func Worst(all ...object.Health) object.Health {
	worst := none
	for _, health := range all {
		if seriousness(health) > seriousness(worst) {
			worst = health
		}
	}
	return worst
}

func seriousness(health object.Health) int {
	switch health.Condition {
	case object.Healthy:
		return 1
	case object.Unknown:
		return 2
	case object.Progressing:
		return 3
	case object.Failing:
		if health.Retrying {
			return 4
		}
		return 5
	}
	return 0
}

// ifFailed keeps a health only if it is a failure.
func ifFailed(health object.Health) object.Health {
	if health.Condition != object.Failing {
		return none
	}
	return health
}

// presentable takes the credentials out of the URLs in a controller's message, and cuts a long one.
func presentable(reason string) string {
	reason = strings.TrimSpace(redact.URLs(reason))
	if len(reason) <= maxReason {
		return reason
	}
	// The cut falls between two words, so that it leaves no part of a value that is to be masked later.
	end := max(strings.LastIndexAny(reason[:maxReason], " \n"), 0)
	return reason[:end] + " …"
}

// joined puts a separator between the parts that are not empty.
func joined(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// number is the integer under keys, or 0.
func number(fields object.Fields, keys ...string) int64 {
	n, _ := fields.Get(keys...).(int64)
	return n
}

// wantedReplicas is spec.replicas, which every kind that has it defaults to 1.
func wantedReplicas(fields object.Fields) int64 {
	if fields.Get("spec", "replicas") == nil {
		return 1
	}
	return number(fields, "spec", "replicas")
}

// explanation joins the reason and the message of a condition, or of a whole status.
func explanation(fields object.Fields) string {
	return joined(": ", fields.Text("reason"), cmp.Or(fields.Text("message"), fields.Text("description")))
}

// conditionOf finds one of an object's conditions by its type, or gives nil.
func conditionOf(fields object.Fields, name string) object.Fields {
	for _, c := range fields.Maps("status", "conditions") {
		if c.Text("type") == name {
			return c
		}
	}
	return nil
}

func isTrue(condition object.Fields) bool { return truth(condition) == "true" }

func isFalse(condition object.Fields) bool { return truth(condition) == "false" }

// truth is a condition's status in lower case. A few operators write a boolean there.
func truth(condition object.Fields) string {
	switch condition["status"] {
	case true:
		return "true"
	case false:
		return "false"
	}
	return strings.ToLower(condition.Text("status"))
}
