package notification

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/expression"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// maxBody is Flux's limit, for a webhook and for an event.
const maxBody = 3 << 20

// answer is a status code, with a line for whoever reads the sender's log.
type answer struct {
	code int
	text string
}

func (a answer) write(w http.ResponseWriter) { http.Error(w, a.text, a.code) }

// readBody returns the body of a request, or the answer that refuses it.
func readBody(w http.ResponseWriter, r *http.Request) ([]byte, *answer) {
	tooLarge := &answer{http.StatusRequestEntityTooLarge, "the body is over 3 MiB"}
	if r.ContentLength > maxBody {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return nil, tooLarge
	}
	if err != nil {
		return nil, &answer{http.StatusBadRequest, "the body is cut short"}
	}
	return body, nil
}

// ServeHook answers a webhook, with the status codes that Flux gives.
func (n *Notifications) ServeHook(w http.ResponseWriter, r *http.Request) {
	n.serve(w, r, n.receivers.serve)
}

func (rs *receivers) serve(w http.ResponseWriter, r *http.Request) answer {
	// A sender that gives up waiting must not leave some resources unreconciled.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
	defer cancel()
	o, token, refusal := rs.find(ctx, r.URL.Path)
	if refusal != nil {
		return *refusal
	}
	body, refusal := readBody(w, r)
	if refusal != nil {
		return *refusal
	}
	name := toolkit.Name(o.ID())
	if err := senders[o.Spec.Type].check(r, body, token, o.Spec.Events); err != nil {
		rs.env.Log.Debug("refused a webhook", "object", name, "error", err.Error())
		return answer{http.StatusBadRequest, err.Error()}
	}

	count, err := rs.trigger(ctx, o, r, body)
	if err != nil {
		rs.env.Log.Warn("cannot pass a webhook on", "object", name, "error", err.Error())
		warn(rs.env, &o.Head, meta.FailedReason, "cannot pass a webhook on: "+err.Error())
		return answer{http.StatusInternalServerError, "not all resources were told: see the Receiver's Events"}
	}
	rs.env.Log.Info("told by a webhook", "object", name, "resources", count)
	return answer{http.StatusOK, fmt.Sprint("resources to reconcile: ", count)}
}

// find returns the Receiver of a path, and its token. It computes the path again, since the one in a status may be
// older than the token, or copied from another team's Receiver.
func (rs *receivers) find(ctx context.Context, path string) (*receiver, []byte, *answer) {
	refusal := &answer{http.StatusNotFound, "no Receiver has this path"}
	for id, o := range rs.informer.All() {
		if o.Status.WebhookPath != path || path == "" || !rs.env.Selects(&o.Head) {
			continue
		}
		token, err := rs.token(ctx, o)
		switch {
		case err != nil:
			rs.enqueue(id)
			refusal = &answer{http.StatusServiceUnavailable, "the Receiver's token cannot be read"}
		case typedReceiver(o).GetWebhookPath(string(token)) != path:
			rs.enqueue(id)
		case o.Spec.Suspend || o.Deleted() || refuseReceiver(o) != nil:
			refusal = &answer{http.StatusServiceUnavailable, "the Receiver is suspended, or is not ready"}
		default:
			return o, token, nil
		}
	}
	return nil, nil, refusal
}

// trigger asks for the reconciliation of each resource, and counts them. One that fails does not stop the others.
func (rs *receivers) trigger(ctx context.Context, o *receiver, r *http.Request, body []byte) (count int, err error) {
	filters, err := parseFilters(o.Spec)
	if err != nil {
		return 0, err
	}
	var payload object.Fields
	if slices.ContainsFunc(filters, func(tests []*expression.Expression) bool { return len(tests) > 0 }) {
		payload, err = payloadOf(r, body)
		if err != nil {
			return 0, err
		}
	}

	now := time.Now().Format(time.RFC3339Nano)
	var first error
	fail := func(i int, err error) {
		if first == nil && err != nil {
			first = fmt.Errorf("spec.resources[%d]: %w", i, err)
		}
	}
	for i, entry := range o.Spec.Resources {
		targets, err := rs.targets(ctx, o, entry.CrossNamespaceObjectReference)
		fail(i, err)
		for _, t := range targets {
			passes, err := t.passes(ctx, filters[i], payload)
			if passes {
				count++
				err = rs.annotate(ctx, t, now)
			}
			fail(i, err)
		}
	}
	return count, first
}

// target is an object that a Receiver names.
type target struct {
	ref  kube.Ref
	live *kube.Live
}

func (rs *receivers) targets(ctx context.Context, o *receiver, entry reference) (targets []target, err error) {
	namespace, err := namespaceOf(rs.env.Settings, &o.Head, entry)
	if err != nil {
		return nil, err
	}
	resource, err := resourceOf(ctx, rs.env, entry.APIVersion, entry.Kind)
	if err != nil {
		return nil, err
	}
	if entry.Name != anyName {
		ref := resource.At(namespace, entry.Name)
		live, err := get(ctx, rs.env, ref)
		if err != nil {
			return nil, err
		}
		return []target{{ref, live}}, nil
	}

	if entry.MatchLabels == nil {
		return nil, errors.New("the name * needs matchLabels")
	}
	selector, err := labels.ValidatedSelectorFromSet(entry.MatchLabels)
	if err != nil {
		return nil, fmt.Errorf("matchLabels: %w", err)
	}
	query := kube.Query{Resource: resource, Namespace: namespace, Labels: selector.String(), MetadataOnly: true}
	_, err = rs.env.Client.List(ctx, query, func(live *kube.Live) bool {
		targets = append(targets, target{resource.At(namespace, live.Name), live})
		return true
	})
	return targets, err
}

// passes shows the filters only the object's metadata, as Flux does.
func (t target) passes(ctx context.Context, filters []*expression.Expression, payload object.Fields) (bool, error) {
	for _, filter := range filters {
		resource := map[string]any{
			"apiVersion": t.ref.APIVersion(t.ref.Version), "kind": t.ref.Kind, "metadata": t.live.Fields().Get("metadata"),
		}
		holds, err := filter.Holds(ctx, object.Fields{"res": resource, "req": map[string]any(payload)})
		if err != nil {
			return false, fmt.Errorf("the filter fails for %s: %w", toolkit.Name(t.ref.ID()), err)
		}
		if !holds {
			return false, nil
		}
	}
	return true, nil
}

func (rs *receivers) annotate(ctx context.Context, t target, request string) error {
	annotations := map[string]*string{meta.ReconcileRequestAnnotation: &request}
	if err := writerOf(rs.env).Annotate(ctx, t.ref, t.live.UID, annotations); err != nil {
		return fmt.Errorf("cannot annotate %s: %w", toolkit.Name(t.ref.ID()), err)
	}
	return nil
}
