package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
)

// rule judges the objects of one custom kind.
type rule func(object.Fields) object.Health

// rules has the popular kinds that the conventions would misread, by "group/Kind", or by group for all of its kinds.
var rules = map[string]rule{
	"argoproj.io/Experiment": toCompletion,
	"argoproj.io/Rollout":    argoRollout,
	"argoproj.io/Workflow":   toCompletion,

	"cert-manager.io/Certificate": certificate,

	"flagger.app/Canary": flaggerCanary,

	"gateway.networking.k8s.io/Gateway":        gateway,
	"gateway.networking.k8s.io/ReferenceGrant": configuration,

	"gateway.solo.io": gloo,
	"gloo.solo.io":    gloo,

	"helm.toolkit.fluxcd.io":                  flux,
	"image.toolkit.fluxcd.io":                 flux,
	"kustomize.toolkit.fluxcd.io":             flux,
	"notification.toolkit.fluxcd.io":          flux,
	"notification.toolkit.fluxcd.io/Alert":    configuration,
	"notification.toolkit.fluxcd.io/Provider": configuration,
	"source.toolkit.fluxcd.io":                flux,
	"source.toolkit.fluxcd.io/HelmRepository": fluxHelmRepository,

	"keda.sh/ScaledObject": scaledObject,

	"metallb.io": configuration,

	"monitoring.coreos.com/AlertmanagerConfig": configuration,
	"monitoring.coreos.com/PodMonitor":         configuration,
	"monitoring.coreos.com/Probe":              configuration,
	"monitoring.coreos.com/PrometheusRule":     configuration,
	"monitoring.coreos.com/ScrapeConfig":       configuration,
	"monitoring.coreos.com/ServiceMonitor":     configuration,

	"networking.istio.io": configuration,
	"security.istio.io":   configuration,
	"telemetry.istio.io":  configuration,

	"opentelemetry.io/OpenTelemetryCollector": collector,

	"operators.coreos.com/Subscription": subscription,

	"pkg.crossplane.io/Configuration": crossplanePackage,
	"pkg.crossplane.io/Function":      crossplanePackage,
	"pkg.crossplane.io/Provider":      crossplanePackage,

	"psmdb.percona.com/PerconaServerMongoDB": perconaCluster,
	"pxc.percona.com/PerconaXtraDBCluster":   perconaCluster,

	"serving.kserve.io/InferenceService": inferenceService,
}

func ruleFor(kind object.GroupKind) rule {
	for _, key := range []string{kind.Group + "/" + kind.Kind, kind.Group} {
		if found, listed := rules[key]; listed {
			return found
		}
	}
	// Each of Crossplane's providers has a group of its own.
	ofProvider := strings.HasSuffix(kind.Group, ".crossplane.io") || strings.HasSuffix(kind.Group, ".upbound.io")
	if ofProvider && strings.HasSuffix(kind.Kind, "ProviderConfig") {
		return configuration
	}
	if words := wordsOf(kind.Kind); len(words) > 0 && slices.Contains(taskWords, words[len(words)-1]) {
		return toCompletion
	}
	return byConvention
}

// taskWords end the names of kinds that run to completion.
var taskWords = []string{"backup", "job", "migration", "restore", "run"}

// configuration is for kinds that another program only reads. They have no status, or one that only counts their users,
// unless an option is on that adds conditions.
func configuration(fields object.Fields) object.Health {
	health := byConvention(fields)
	if health == Unreported || health == noVerdict || health == notUnderstood {
		return healthy
	}
	return health
}

// toCompletion is for kinds that run to completion, whose Running is not yet a success.
func toCompletion(fields object.Fields) object.Health {
	status := fields.Map("status")
	health := byConvention(fields)
	for _, key := range stateKeys {
		if word := status.Text(key); strings.EqualFold(word, "running") {
			return Worst(health, progressing(joined(": ", key+" is "+word, explanation(status))))
		}
	}
	return health
}

// perconaCluster keeps a log of its past states as conditions, so only its state counts.
func perconaCluster(fields object.Fields) object.Health {
	status := maps.Clone(fields.Map("status"))
	delete(status, "conditions")
	return byConvention(object.Fields{"metadata": fields["metadata"], "status": map[string]any(status)})
}

// argoRollout goes by the phase, in which the controller sums up its conditions. A pause is a step of the rollout:
// the new version is not out yet. Before Argo Rollouts 1.0 there was no phase.
func argoRollout(fields object.Fields) object.Health {
	status := fields.Map("status")
	phase := status.Text("phase")
	// With a workloadRef, the pod template is in a Deployment, which has a generation of its own.
	template := fields.Text("metadata", "annotations", "rollout.argoproj.io/workload-generation")
	templateUnseen := fields.Map("spec", "workloadRef") != nil && template != status.Text("workloadObservedGeneration")
	switch {
	case isOutdated(status, number(fields, "metadata", "generation")), templateUnseen:
		return unobserved
	case phase == "Paused", len(status.Maps("pauseConditions")) > 0, fields.Get("spec", "paused") == true:
		paused := progressing(joined(": ", "the rollout is paused", status.Text("message")))
		return Worst(ifFailed(ofWord("phase", phase, status)), paused)
	case phase != "":
		return cmp.Or(ofWord("phase", phase, status), byConvention(fields))
	}
	health := byConvention(fields)
	wanted, updated := wantedReplicas(fields), number(status, "updatedReplicas")
	if health == healthy && (updated < wanted || number(status, "replicas") > updated) {
		return progressing(fmt.Sprintf("Updated: %d/%d", updated, max(wanted, number(status, "replicas"))))
	}
	return health
}

// certificate goes by Issuing first. While that is True, Ready gives the cause of the issuance, such as an invalid or
// expired key pair, which is no failure. A renewal leaves a valid certificate healthy, unless it fails.
func certificate(fields object.Fields) object.Health {
	issuing, ready := conditionOf(fields, "Issuing"), conditionOf(fields, "Ready")
	summary := readConditions([]object.Fields{ready}, number(fields, "metadata", "generation")).summary
	switch {
	case summary == unobserved:
		return unobserved
	case isTrue(issuing) && summary == healthy:
		return healthy
	case isTrue(issuing):
		return progressing(describe(issuing))
	case isFalse(issuing) && issuing.Text("reason") == "Failed":
		return failed(describe(issuing))
	}
	return byConvention(fields)
}

// collector is OpenTelemetry's, which has its pods' readiness only as a text such as "1/2", and as a sidecar has none.
func collector(fields object.Fields) object.Health {
	counts := fields.Text("status", "scale", "statusReplicas")
	ready, all, counted := strings.Cut(counts, "/")
	switch {
	case fields.Text("spec", "mode") == "sidecar":
		return configuration(fields)
	case !counted:
		return byConvention(fields)
	case ready != all:
		return progressing("Ready: " + counts)
	}
	return configuration(fields)
}

// crossplanePackage stays Healthy by its old revision while a new one is not yet Installed.
func crossplanePackage(fields object.Fields) object.Health {
	health := byConvention(fields)
	if installed := conditionOf(fields, "Installed"); installed != nil {
		health = Worst(health, ofPositive(installed))
	}
	if health == healthy && conditionOf(fields, "Healthy") == nil {
		return progressing("it is not Healthy yet")
	}
	return health
}

// flaggerCanary rests in the phase Initialized until its first analysis.
func flaggerCanary(fields object.Fields) object.Health {
	if fields.Text("status", "phase") == "Initialized" {
		return healthy
	}
	return byConvention(fields)
}

// gateway carries traffic only once it is Programmed, and may be so while some of its listeners are refused.
func gateway(fields object.Fields) object.Health {
	health := byConvention(fields)
	if health == Unreported || health == unobserved {
		return health
	}
	listeners := partsOf(fields.Map("status"))
	health = Worst(health, ofPartConditions(listeners, number(fields, "metadata", "generation")))
	// Programmed was called Ready before Gateway API 0.6.
	if conditionOf(fields, "Programmed") == nil && conditionOf(fields, "Ready") == nil {
		return Worst(health, progressing("it is not Programmed yet"))
	}
	return health
}

// glooStates are the values of the State enum, which older releases write as numbers.
var glooStates = map[string]string{"0": "Pending", "1": "Accepted", "2": "Rejected", "3": "Warning"}

// gloo has one status for each installation that has read the object, or in older releases only one.
func gloo(fields object.Fields) object.Health {
	reports := []object.Fields{fields.Map("status")}
	if byNamespace := fields.Map("status", "statuses"); byNamespace != nil {
		reports = nil
		for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
			reports = append(reports, byNamespace.Map(namespace))
		}
	}
	health := none
	for _, report := range reports {
		state := fmt.Sprint(report["state"])
		state = cmp.Or(glooStates[state], state)
		if state == "Warning" {
			// A part of the configuration is left out, as when a route names an upstream that does not exist yet.
			health = Worst(health, retrying(joined(": ", "state is Warning", explanation(report))))
		} else {
			health = Worst(health, ofWord("state", state, report))
		}
	}
	return cmp.Or(health, byConvention(fields))
}

// flux is for the kinds of Flux v2. A suspended one keeps the status that it last had, however old.
func flux(fields object.Fields) object.Health {
	if fields.Get("spec", "suspend") == true {
		return unknown("it is suspended")
	}
	health := byConvention(fields)
	// Flux tries again at intervals whatever has failed, until it says Stalled.
	health.Retrying = health.Condition == object.Failing && !isTrue(conditionOf(fields, "Stalled"))
	return health
}

// fluxHelmRepository knows that one of type oci is only an address, on which nothing reports.
func fluxHelmRepository(fields object.Fields) object.Health {
	if fields.Text("spec", "type") == "oci" && len(fields.Maps("status", "conditions")) == 0 {
		return healthy
	}
	return flux(fields)
}

// scaledObject stays Ready while its scalers fail and it falls back to a fixed number of replicas.
func scaledObject(fields object.Fields) object.Health {
	if fallback := conditionOf(fields, "Fallback"); isTrue(fallback) {
		return retrying(describe(fallback))
	}
	return byConvention(fields)
}

// subscription is the Operator Lifecycle Manager's, whose states have words of their own.
func subscription(fields object.Fields) object.Health {
	state := fields.Text("status", "state")
	alarm := readConditions(fields.Maps("status", "conditions"), 0).alarm
	switch state {
	case "AtLatestKnown":
		return Worst(alarm, healthy)
	case "UpgradeAvailable":
		return Worst(alarm, progressing("state is "+state))
	}
	return byConvention(fields)
}

// inferenceService stays Ready with its old model while a new one fails to load.
func inferenceService(fields object.Fields) object.Health {
	model := fields.Map("status", "modelStatus")
	transition := ofWord("transitionStatus", model.Text("transitionStatus"), model.Map("lastFailureInfo"))
	health := byConvention(fields)
	if health == unobserved || transition == healthy {
		return health
	}
	return Worst(transition, health)
}
