package notification

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

// annotationPrefix is that of the metadata which come from an object's annotations.
const annotationPrefix = "event.toolkit.fluxcd.io/"

// event is news of an object, with the labels that Alerts select it by. It is shared, and does not change.
type event struct {
	toolkit.Notification
	labels map[string]string
	// refresh is set if it only keeps an alert firing.
	refresh bool
}

func eventOf(own *toolkit.Event) event {
	return event{Notification: own.Notification(), labels: own.Of.Labels}
}

// controllerPrefix is that of the metadata which come from the object's controller.
func (e event) controllerPrefix() string { return e.InvolvedObject.GroupVersionKind().Group + "/" }

// fromController returns the value that the object's controller gave a key of the metadata.
func (e event) fromController(key string) string { return e.Metadata[e.controllerPrefix()+key] }

// ServeEvent takes an event from another program, such as the Flux Operator.
func (n *Notifications) ServeEvent(w http.ResponseWriter, r *http.Request) {
	n.serve(w, r, n.alerts.serve)
}

func (as *alerts) serve(w http.ResponseWriter, r *http.Request) answer {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return answer{http.StatusMethodNotAllowed, "an event is a POST"}
	}
	body, refusal := readBody(w, r)
	if refusal != nil {
		return *refusal
	}
	var e event
	if err := json.Unmarshal(body, &e.Notification); err != nil {
		return answer{http.StatusBadRequest, "the body is not an event: " + err.Error()}
	}
	if o := e.InvolvedObject; o.Kind == "" || o.Name == "" || !kube.IsSegment(cmp.Or(o.Namespace, "none")) {
		return answer{http.StatusBadRequest, "the event has no proper involvedObject"}
	}
	e.labels = as.labelsOf(r.Context(), e)
	select {
	case as.posted <- e:
		return answer{http.StatusAccepted, "accepted"}
	default:
		return answer{http.StatusServiceUnavailable, "too many events are waiting"}
	}
}

// labelsOf reads the object of a posted event, if an Alert selects its kind by labels.
func (as *alerts) labelsOf(ctx context.Context, e event) map[string]string {
	o := e.InvolvedObject
	selects := func(entry reference) bool { return entry.Kind == o.Kind && len(entry.MatchLabels) > 0 }
	needsLabels := func(r route) bool { return slices.ContainsFunc(r.alert.Spec.EventSources, selects) }
	if o.Namespace == "" || !slices.ContainsFunc(as.routes(), needsLabels) {
		return nil
	}
	resource, err := resourceOf(ctx, as.env, o.APIVersion, o.Kind)
	var live *kube.Live
	if err == nil {
		live, err = get(ctx, as.env, resource.At(o.Namespace, o.Name))
	}
	if err != nil {
		as.env.Log.Warn("an event reaches no Alert that has matchLabels", "error", err.Error())
		return nil
	}
	return live.Labels
}

// watches reports whether an event is from one of an Alert's sources, and severe enough.
func watches(settings toolkit.Settings, a *alert, e event) bool {
	if a.Spec.EventSeverity == toolkit.SeverityError && e.Severity != toolkit.SeverityError {
		return false
	}
	o := e.InvolvedObject
	return slices.ContainsFunc(a.Spec.EventSources, func(entry reference) bool {
		if entry.Kind != o.Kind || entry.Name != anyName && entry.Name != o.Name {
			return false
		}
		namespace, err := namespaceOf(settings, &a.Head, entry)
		selector := labels.SelectorFromValidatedSet(entry.MatchLabels)
		return err == nil && namespace == o.Namespace && selector.Matches(labels.Set(e.labels))
	})
}

// wantsMessage applies an Alert's two lists. A pattern that is malformed matches nothing, and gives the error.
func wantsMessage(spec alertSpec, message string) (bool, error) {
	included, errIncluded := matchesAny("spec.inclusionList", spec.InclusionList, message)
	excluded, errExcluded := matchesAny("spec.exclusionList", spec.ExclusionList, message)
	return (included || len(spec.InclusionList) == 0) && !excluded, cmp.Or(errIncluded, errExcluded)
}

func matchesAny(field string, patterns []string, text string) (matches bool, first error) {
	for i, pattern := range patterns {
		compiled, err := regexp.Compile(pattern)
		if err != nil {
			first = cmp.Or(first, fmt.Errorf("%s[%d]: %w", field, i, err))
			continue
		}
		matches = matches || compiled.MatchString(text)
	}
	return matches, first
}

// forAlert gives the event as a Provider gets it: its metadata have no prefix, and the Alert's are among them. The
// Alert's win over the object's annotations, and the controller's over both.
func (e event) forAlert(spec alertSpec) toolkit.Notification {
	withPrefix := func(prefix string) map[string]string {
		found := map[string]string{}
		for key, value := range e.Metadata {
			if name, has := strings.CutPrefix(key, prefix); has {
				found[name] = value
			}
		}
		return found
	}
	fromController := withPrefix(e.controllerPrefix())
	// These only tell events apart.
	for _, internal := range []string{"token", "checksum", "digest"} {
		delete(fromController, internal)
	}

	n := e.Notification
	n.Metadata = withPrefix(annotationPrefix)
	maps.Copy(n.Metadata, spec.EventMetadata)
	if spec.Summary != "" {
		n.Metadata[summaryKey] = spec.Summary
	}
	maps.Copy(n.Metadata, fromController)
	return n
}

const summaryKey = "summary"

// rateLimit is how long the repeats of an event are dropped.
const rateLimit = 5 * time.Minute

// recentEvents has the time at which each event was last let through.
type recentEvents map[[sha256.Size]byte]time.Time

// isRepeat reports whether the same event was let through within rateLimit. If not, it records this one.
func (r recentEvents) isRepeat(e event, now time.Time) bool {
	o := e.InvolvedObject
	key := sha256.Sum256(fmt.Appendf(nil, "%q", []string{
		o.Kind, o.Namespace, o.Name, e.Message,
		e.fromController("originRevision"), e.fromController("revision"), e.fromController("token"),
	}))
	if last, seen := r[key]; seen && now.Sub(last) < rateLimit {
		return true
	}
	r[key] = now
	return false
}

func (r recentEvents) sweep(now time.Time) {
	maps.DeleteFunc(r, func(_ [sha256.Size]byte, last time.Time) bool { return now.Sub(last) >= rateLimit })
}
