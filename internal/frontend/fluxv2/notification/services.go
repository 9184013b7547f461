package notification

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

var (
	services = kube.Resource{
		GroupKind: object.Service, Version: "v1", Plural: "services", Namespaced: true, HasStatus: true,
	}
	endpointSlices = kube.Resource{
		GroupKind: object.GroupKind{Group: "discovery.k8s.io", Kind: "EndpointSlice"},
		Version:   "v1", Plural: "endpointslices", Namespaced: true,
	}
)

const (
	// The label of weir's EndpointSlices keeps Kubernetes' own controller from touching them.
	sliceLabel, sliceManager = "endpointslice.kubernetes.io/managed-by", "weir.dev"
	// madeLabel is on each Service that weir has created.
	madeLabel = "weir.dev/stands-in"

	// The ports of notification-controller's pod, which a Service may give by name or by number.
	hookPortName, hookPort   = "http-webhook", "9292"
	eventPortName, eventPort = "http", "9090"
)

// stockServices has the target port of each Service that Flux installs.
var stockServices = map[string]string{"webhook-receiver": hookPortName, toolkit.NotificationController: eventPortName}

// endpoints leads the Services of notification-controller to this pod, with an EndpointSlice for each. The Services stay
// as git has them. To give the pod the label that they select would have Flux's NetworkPolicy open all its ports, that
// of the artifacts too, to every namespace.
type endpoints struct {
	env     *toolkit.Env
	failure atomic.Pointer[object.Problem]
}

func (e *endpoints) problems() []object.Problem {
	if problem := e.failure.Load(); problem != nil {
		return []object.Problem{*problem}
	}
	return nil
}

// run does nothing outside a pod.
func (e *endpoints) run(ctx context.Context) {
	if e.env.Endpoint.Pod == "" {
		return
	}
	var watches sync.WaitGroup
	defer watches.Wait()
	changed := pace.NewTrigger()
	for _, query := range []kube.Query{{Resource: services, Namespace: e.env.Namespace}, ownSlices(e.env.Namespace)} {
		query.MetadataOnly = true
		cache := kube.NewCache(e.env.Client, query, versionOf, func(object.ID) { changed.Fire() })
		watches.Go(func() { cache.Run(ctx) })
	}

	failures := 0
	for ctx.Err() == nil {
		if err := e.update(ctx); err != nil && ctx.Err() == nil {
			failures++
			e.failed(err)
			pace.Sleep(ctx, pace.Backoff(failures))
			continue
		}
		failures = 0
		e.failure.Store(nil)
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (e *endpoints) failed(err error) {
	problem := object.Problem{
		Severity: object.Warning, Message: "webhooks do not reach this pod through Flux's Services: " + err.Error(),
	}
	old := e.failure.Swap(&problem)
	if old == nil || *old != problem {
		e.env.Log.Warn(problem.Message)
	}
}

func ownSlices(namespace string) kube.Query {
	return kube.Query{Resource: endpointSlices, Namespace: namespace, Labels: sliceLabel + "=" + sliceManager}
}

func (e *endpoints) update(ctx context.Context) error {
	live, err := get(ctx, e.env, kube.Pods.At(e.env.Namespace, e.env.Endpoint.Pod))
	if err != nil {
		return err
	}
	var pod core.Pod
	_ = json.Unmarshal(live.JSON, &pod) // The server has checked it.
	if len(pod.Status.PodIPs) == 0 {
		return errors.New("its status has no address yet")
	}
	all, err := e.ensureServices(ctx)
	if err != nil {
		return err
	}

	writer, wanted := kube.Writer{Client: e.env.Client, Manager: "weir"}, map[string]bool{}
	for _, service := range all {
		for _, slice := range slicesFor(service, &pod, e.env.Endpoint) {
			ref := endpointSlices.At(e.env.Namespace, slice.Text("metadata", "name"))
			wanted[ref.Name] = true
			if _, err := writer.Apply(ctx, ref, slice, ""); err != nil {
				return fmt.Errorf("cannot write %s: %w", toolkit.Name(ref.ID()), err)
			}
		}
	}
	return deleteAll(ctx, writer, ownSlices(e.env.Namespace), wanted, func(status.Change) {})
}

// ensureServices lists the Services of the namespace, and creates each of Flux's two that is absent. A new one is not
// in the list: its watch event brings another update.
func (e *endpoints) ensureServices(ctx context.Context) (all []*core.Service, err error) {
	_, err = e.env.Client.List(ctx, kube.Query{Resource: services, Namespace: e.env.Namespace}, func(live *kube.Live) bool {
		service := &core.Service{}
		_ = json.Unmarshal(live.JSON, service) // The server has checked it.
		all = append(all, service)
		return true
	})
	if err != nil {
		return nil, err
	}
	// Flux's own manager, so that the Services of a bootstrap directory replace these whole.
	writer := kube.Writer{Client: e.env.Client, Manager: toolkit.KustomizeController}
	for name, port := range stockServices {
		if slices.ContainsFunc(all, func(service *core.Service) bool { return service.Name == name }) {
			continue
		}
		service := stockService(e.env.Namespace, name, port)
		_, err := writer.Apply(ctx, services.At(e.env.Namespace, name), service, kube.CreateOnly)
		if err != nil && !apierrors.IsConflict(err) {
			return nil, fmt.Errorf("cannot create the Service %s: %w", name, err)
		}
	}
	return all, nil
}

func stockService(namespace, name, targetPort string) object.Fields {
	service := object.Fields{"apiVersion": "v1", "kind": "Service", "spec": map[string]any{
		"selector": map[string]any{"app": toolkit.NotificationController},
		"ports":    []any{map[string]any{"name": "http", "port": 80, "protocol": "TCP", "targetPort": targetPort}},
	}}
	service.Set(map[string]any{
		"namespace": namespace, "name": name,
		"labels": map[string]any{madeLabel: "true", toolkit.PartOfLabel: toolkit.PartOfFlux},
	}, "metadata")
	return service
}

// slicesFor gives one for each family of addresses, or none unless the Service is for notification-controller.
func slicesFor(service *core.Service, pod *core.Pod, at toolkit.Endpoint) (all []object.Fields) {
	selector := service.Spec.Selector
	ports := portsFor(service, at)
	component := cmp.Or(selector["app"], selector["app.kubernetes.io/component"])
	if component != toolkit.NotificationController || len(ports) == 0 {
		return nil
	}
	for _, podIP := range pod.Status.PodIPs {
		family := core.IPv4Protocol
		if address, err := netip.ParseAddr(podIP.IP); err == nil && address.Is6() {
			family = core.IPv6Protocol
		}
		if !slices.Contains(service.Spec.IPFamilies, family) {
			continue
		}
		endpoint := map[string]any{
			"addresses":  []any{podIP.IP},
			"conditions": map[string]any{"ready": true, "serving": true, "terminating": false},
			"targetRef":  map[string]any{"kind": "Pod", "namespace": pod.Namespace, "name": pod.Name, "uid": pod.UID},
		}
		if pod.Spec.NodeName != "" {
			endpoint["nodeName"] = pod.Spec.NodeName
		}
		all = append(all, object.Fields{
			"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": family,
			"ports": ports, "endpoints": []any{endpoint},
			"metadata": map[string]any{
				"namespace": service.Namespace, "name": service.Name + "-weir-" + strings.ToLower(string(family)),
				"labels": map[string]any{"kubernetes.io/service-name": service.Name, sliceLabel: sliceManager},
				// It goes with the pod, so that no webhook is sent to whatever gets the address next.
				"ownerReferences": []any{
					map[string]any{"apiVersion": "v1", "kind": "Pod", "name": pod.Name, "uid": pod.UID},
				},
			},
		})
	}
	return all
}

func portsFor(service *core.Service, at toolkit.Endpoint) (ports []any) {
	own := map[string]int{
		hookPortName: at.HookPort, hookPort: at.HookPort,
		eventPortName: at.EventPort, eventPort: at.EventPort,
	}
	for _, port := range service.Spec.Ports {
		if number := own[port.TargetPort.String()]; number != 0 {
			ports = append(ports, map[string]any{"name": port.Name, "port": number, "protocol": "TCP"})
		}
	}
	return ports
}

// WithdrawEndpoints deletes the EndpointSlices that a daemon has made, and the Services.
func WithdrawEndpoints(ctx context.Context, writer kube.Writer, namespace string, tell func(status.Change)) error {
	if err := deleteAll(ctx, writer, ownSlices(namespace), nil, tell); err != nil {
		return err
	}
	return deleteAll(ctx, writer, kube.Query{Resource: services, Namespace: namespace, Labels: madeLabel}, nil, tell)
}

func deleteAll(
	ctx context.Context, writer kube.Writer, query kube.Query, keep map[string]bool, tell func(status.Change),
) error {
	var unwanted []*kube.Live
	_, err := writer.Client.List(ctx, query, func(live *kube.Live) bool {
		if !keep[live.Name] {
			unwanted = append(unwanted, live)
		}
		return true
	})
	if err != nil {
		return err
	}
	for _, live := range unwanted {
		ref := query.At(live.Namespace, live.Name)
		live.ResourceVersion = "" // It is deleted even if it has changed since the list.
		if err := writer.Delete(ctx, ref, live); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot delete %s: %w", toolkit.Name(ref.ID()), err)
		}
		tell(status.Change{ID: ref.ID().String(), Action: status.Deleted})
	}
	return nil
}
