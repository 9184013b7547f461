package helm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
)

// operators watches for helm-operator's pods, by the labels that its manifests and its chart give them.
type operators []*kube.Cache[operator]

type operator struct {
	running bool
	// namespace is the only one that it acts on, or "" for all.
	namespace string
}

func newOperators(host Host, changed func()) (all operators) {
	for _, label := range []string{"name", "app"} {
		query := kube.Query{Resource: kube.Pods, Labels: label + " in (helm-operator,flux-helm-operator)"}
		for _, namespace := range queryNamespaces(operatorNamespaces(host)) {
			query.Namespace = namespace
			all = append(all, kube.NewCache(host.Client, query, readOperator, func(object.ID) { changed() }))
		}
	}
	return all
}

func operatorNamespaces(host Host) []string {
	if len(host.Namespaces) == 0 {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(append([]string{host.Owner.Namespace}, host.Namespaces...))))
}

func readOperator(pod *kube.Live) operator {
	fields := pod.Fields()
	o := operator{running: !slices.Contains([]string{"Succeeded", "Failed"}, fields.Text("status", "phase"))}
	for _, container := range fields.Maps("spec", "containers") {
		args, _ := container["args"].([]any)
		for i, arg := range args {
			if namespace, given := strings.CutPrefix(fmt.Sprint(arg), "--allow-namespace="); given {
				o.namespace = namespace
			} else if arg == "--allow-namespace" && i+1 < len(args) {
				o.namespace = fmt.Sprint(args[i+1])
			}
		}
	}
	if object.CheckName(o.namespace) != nil { // such as a variable
		o.namespace = ""
	}
	return o
}

// start runs the watches, and returns once their first lists have ended.
func (all operators) start(ctx context.Context, running *sync.WaitGroup) {
	for _, cache := range all {
		running.Go(func() { cache.Run(ctx) })
	}
	for _, cache := range all {
		cache.Await(ctx)
	}
}

// checkNamespace says why a namespace's HelmReleases must be left alone, or gives nil.
func (all operators) checkNamespace(namespace string) error {
	for _, cache := range all {
		if status := cache.Status(); status.Heard.IsZero() && !apierrors.IsForbidden(status.Err) {
			return fmt.Errorf("cannot tell whether helm-operator runs: %w", status.Err)
		}
		pods := cache.All()
		for _, id := range slices.SortedFunc(maps.Keys(pods), object.ID.Compare) {
			if o := pods[id]; o.running && (o.namespace == "" || o.namespace == namespace) {
				return operatorError{id}
			}
		}
	}
	return nil
}

type operatorError struct{ pod object.ID }

func (e operatorError) Error() string {
	return "HelmReleases are left to helm-operator, which still runs as " + e.pod.String()
}

// checkTiller refuses a name that Helm 2 has.
// Without the right to look, admission still refuses objects with Tiller's labels.
func (c *Controller) checkTiller(ctx context.Context, name sdk.Name) error {
	for _, storage := range []kube.Resource{kube.ConfigMaps, kube.Secrets} {
		query := kube.Query{
			Resource:     storage,
			Namespace:    c.config.TillerNamespace,
			Labels:       "OWNER=TILLER,STATUS notin (DELETED,SUPERSEDED),NAME=" + name.Name,
			MetadataOnly: true,
		}
		var record object.ID
		_, err := c.host.Client.List(ctx, query, func(live *kube.Live) bool {
			record = storage.At(live.Namespace, live.Name).ID()
			return false
		})
		if record.Name != "" {
			taken := fmt.Errorf("Helm 2 has a release of that name, kept in %s", record) //nolint:staticcheck // it is a name
			return &object.HintedError{Err: taken, Hint: spec.ConvertHint}
		}
		if err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("cannot check for a Helm 2 release: %w", err)
		}
	}
	return nil
}
