package notification

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	notificationv1 "github.com/fluxcd/notification-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/expression"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

type (
	receiverSpec   = notificationv1.ReceiverSpec
	receiverStatus = notificationv1.ReceiverStatus
	receiver       = toolkit.Object[receiverSpec, receiverStatus]
)

// receivers keeps the status of each Receiver, and answers its webhooks.
type receivers struct {
	env      *toolkit.Env
	informer *toolkit.Informer[receiverSpec, receiverStatus]
	enqueue  func(object.ID)
	// seen fires once there is a Receiver.
	seen pace.Trigger

	mu      sync.Mutex
	writers map[object.ID]*toolkit.StatusWriter
}

func newReceivers(env *toolkit.Env, enqueue func(object.ID)) *receivers {
	return &receivers{
		env: env, informer: toolkit.NewInformer[receiverSpec, receiverStatus](env, toolkit.Receiver, enqueue),
		enqueue: enqueue, seen: pace.NewTrigger(), writers: map[object.ID]*toolkit.StatusWriter{},
	}
}

// followSecrets gives a Receiver its new path at once when its Secret changes, if that is labelled to be watched.
func (rs *receivers) followSecrets(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-rs.seen:
	}
	query := kube.Query{
		Resource: kube.Secrets, Namespace: rs.env.WatchedNamespace(), MetadataOnly: true,
		Labels: meta.LabelKeyWatch + "=" + meta.LabelValueWatchEnabled,
	}
	kube.NewCache(rs.env.Client, query, versionOf, func(secret object.ID) {
		for id, o := range rs.informer.All() {
			if id.Namespace == secret.Namespace && o.Spec.SecretRef != nil && o.Spec.SecretRef.Name == secret.Name {
				rs.enqueue(id)
			}
		}
	}).Run(ctx)
}

func (rs *receivers) reconcile(ctx context.Context, id object.ID) (finding, error) {
	o, exists := rs.informer.Get(id)
	if !exists {
		rs.forget(id)
		return finding{}, nil
	}
	found := finding{of: &o.Head}
	if !isActive(rs.env, &o.Head, o.Spec.Suspend) {
		return found, nil
	}
	rs.seen.Fire()
	began := time.Now()
	defer func() { rs.env.Durations.Observe(id, time.Since(began)) }()

	var path string
	path, found.failure = rs.findPath(ctx, o)
	found.again = began.Add(max(typedReceiver(o).GetInterval(), toolkit.MinInterval))
	writer := rs.statusWriter(id)
	next := statusOf(o, toolkit.LatestStatus(writer, &o.Head, o.Status), path, found.failure)
	return found, toolkit.WriteStatus(ctx, writer, writerOf(rs.env), &o.Head, o.Status, next)
}

func typedReceiver(o *receiver) *notificationv1.Receiver {
	return &notificationv1.Receiver{ObjectMeta: o.ObjectMeta, Spec: o.Spec}
}

func (rs *receivers) statusWriter(id object.ID) *toolkit.StatusWriter {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.writers[id] == nil {
		rs.writers[id] = &toolkit.StatusWriter{}
	}
	return rs.writers[id]
}

func (rs *receivers) forget(id object.ID) {
	rs.env.Durations.Forget(id)
	rs.mu.Lock()
	defer rs.mu.Unlock()
	delete(rs.writers, id)
}

func (rs *receivers) findPath(ctx context.Context, o *receiver) (string, *toolkit.Failure) {
	if refusal := refuseReceiver(o); refusal != nil {
		return "", refusal
	}
	if _, err := parseFilters(o.Spec); err != nil {
		return "", toolkit.Stall(meta.InvalidCELExpressionReason, err)
	}
	if o.Spec.SecretRef == nil {
		return "", toolkit.Stall(notificationv1.ValidationFailedReason,
			errors.New("spec.secretRef must name a Secret with a token"))
	}
	rs.env.References.Forget(kube.Secrets.At(o.Namespace, o.Spec.SecretRef.Name).ID())
	token, err := rs.token(ctx, o)
	if err != nil {
		return "", toolkit.Fail(notificationv1.TokenNotFoundReason, err)
	}
	return typedReceiver(o).GetWebhookPath(string(token)), nil
}

// token reads a Receiver's token. It refuses an empty one, with which anyone could compute the path and sign a request.
func (rs *receivers) token(ctx context.Context, o *receiver) ([]byte, error) {
	if o.Spec.SecretRef == nil {
		return nil, errors.New("it names no Secret")
	}
	data, err := rs.env.References.Secret(ctx, &o.Head, o.Spec.SecretRef.Name)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(data["token"])) == 0 {
		return nil, fmt.Errorf("its Secret %s needs a value under the key token", o.Spec.SecretRef.Name)
	}
	return data["token"], nil
}

// refuseReceiver is nil unless it needs what weir does not implement.
func refuseReceiver(o *receiver) *toolkit.Failure {
	if _, known := senders[o.Spec.Type]; !known {
		return toolkit.Unsupported("Receivers of the type " + o.Spec.Type)
	}
	if len(o.Spec.OIDCProviders) > 0 {
		return toolkit.Unsupported("spec.oidcProviders")
	}
	return o.Refusal()
}

func statusOf(o *receiver, old receiverStatus, path string, failure *toolkit.Failure) receiverStatus {
	next := receiverStatus{WebhookPath: path, ObservedGeneration: o.Generation}
	next.LastHandledReconcileAt = o.Request()
	conditions := toolkit.Conditions{Generation: o.Generation, Old: old.Conditions}
	if failure == nil {
		message := "Receiver initialized for path: " + path
		conditions.Set(meta.ReadyCondition, metav1.ConditionTrue, meta.SucceededReason, message)
	} else {
		conditions.Failed(failure, "Waiting for its token")
	}
	if failure != nil && !failure.Stalls {
		next.ObservedGeneration = old.ObservedGeneration
	}
	next.Conditions = conditions.New
	return next
}

// parseFilters gives the tests that each entry of spec.resources must pass.
func parseFilters(spec receiverSpec) ([][]*expression.Expression, error) {
	var shared []*expression.Expression
	if spec.ResourceFilter != "" {
		test, err := expression.Parse(spec.ResourceFilter)
		if err != nil {
			return nil, fmt.Errorf("spec.resourceFilter: %w", err)
		}
		shared = []*expression.Expression{test}
	}
	filters := make([][]*expression.Expression, len(spec.Resources))
	for i, resource := range spec.Resources {
		filters[i] = append(filters[i], shared...)
		if resource.Filter == "" {
			continue
		}
		test, err := expression.Parse(resource.Filter)
		if err != nil {
			return nil, fmt.Errorf("spec.resources[%d].filter: %w", i, err)
		}
		filters[i] = append(filters[i], test)
	}
	return filters, nil
}
