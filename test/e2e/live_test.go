package e2e

import (
	"cmp"
	"fmt"
	"strings"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/weir-gitops/weir/internal/object"
)

// paths has where the server keeps each kind that the tests read. $IN stands for "namespaces/" and the namespace.
var paths = map[string]string{
	"artifactgenerator":     "/apis/source.extensions.fluxcd.io/v1beta1/$IN/artifactgenerators",
	"bucket":                "/apis/source.toolkit.fluxcd.io/v1/$IN/buckets",
	"clusterrole":           "/apis/rbac.authorization.k8s.io/v1/clusterroles",
	"configmap":             "/api/v1/$IN/configmaps",
	"crd":                   "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
	"deployment":            "/apis/apps/v1/$IN/deployments",
	"endpoints":             "/api/v1/$IN/endpoints",
	"endpointslice":         "/apis/discovery.k8s.io/v1/$IN/endpointslices",
	"externalartifact":      "/apis/source.toolkit.fluxcd.io/v1/$IN/externalartifacts",
	"fluxinstance":          "/apis/fluxcd.controlplane.io/v1/$IN/fluxinstances",
	"gitrepository":         "/apis/source.toolkit.fluxcd.io/v1/$IN/gitrepositories",
	"helmchart":             "/apis/source.toolkit.fluxcd.io/v1/$IN/helmcharts",
	"helmrelease":           "/apis/helm.fluxcd.io/v1/$IN/helmreleases",
	"helmrepository":        "/apis/source.toolkit.fluxcd.io/v1/$IN/helmrepositories",
	"hpa":                   "/apis/autoscaling/v2/$IN/horizontalpodautoscalers",
	"imagepolicy":           "/apis/image.toolkit.fluxcd.io/v1/$IN/imagepolicies",
	"imagerepository":       "/apis/image.toolkit.fluxcd.io/v1/$IN/imagerepositories",
	"imageupdateautomation": "/apis/image.toolkit.fluxcd.io/v1/$IN/imageupdateautomations",
	"job":                   "/apis/batch/v1/$IN/jobs",
	"kustomization":         "/apis/kustomize.toolkit.fluxcd.io/v1/$IN/kustomizations",
	"lease":                 "/apis/coordination.k8s.io/v1/$IN/leases",
	"namespace":             "/api/v1/namespaces",
	"ocirepository":         "/apis/source.toolkit.fluxcd.io/v1/$IN/ocirepositories",
	"provider":              "/apis/notification.toolkit.fluxcd.io/v1beta3/$IN/providers",
	"pvc":                   "/api/v1/$IN/persistentvolumeclaims",
	"receiver":              "/apis/notification.toolkit.fluxcd.io/v1/$IN/receivers",
	"release":               "/apis/helm.toolkit.fluxcd.io/v2/$IN/helmreleases",
	"role":                  "/apis/rbac.authorization.k8s.io/v1/$IN/roles",
	"rolebinding":           "/apis/rbac.authorization.k8s.io/v1/$IN/rolebindings",
	"secret":                "/api/v1/$IN/secrets",
	"service":               "/api/v1/$IN/services",
	"serviceaccount":        "/api/v1/$IN/serviceaccounts",
	"statefulset":           "/apis/apps/v1/$IN/statefulsets",
	"webhook":               "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
	"widget":                "/apis/$NS.example.com/v1/$IN/widgets",
}

func (w *world) path(id string) string {
	namespace, rest, scoped := strings.Cut(id, ":")
	if !scoped {
		namespace, rest = "", id
	}
	kind, name, _ := strings.Cut(rest, "/")
	if paths[kind] == "" {
		w.t.Fatalf("no path for the kind of %s", id)
	}
	return w.expand(strings.Replace(paths[kind], "$IN", "namespaces/"+cmp.Or(namespace, w.ns), 1) + "/" + name)
}

// find reads "[namespace:]kind/name" straight from the server. It is nil if there is none.
func (w *world) find(id string) object.Fields {
	w.t.Helper()
	var data []byte
	// A server under load now and then resets a stream, and then there is no answer at all.
	unanswered := func(err error) bool { return apierrors.ReasonForError(err) == metav1.StatusReasonUnknown }
	err := retry.OnError(retry.DefaultRetry, unanswered, func() (err error) {
		data, err = cluster.Client.RESTClient().Get().AbsPath(w.path(id)).DoRaw(w.t.Context())
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	check(w.t, err)
	fields, err := object.Decode(data)
	check(w.t, err)
	return fields
}

func (w *world) get(id string) object.Fields {
	w.t.Helper()
	fields := w.find(id)
	if fields == nil {
		w.t.Fatalf("%s does not exist", id)
	}
	return fields
}

func (w *world) uid(id string) string {
	w.t.Helper()
	return w.get(id).Text("metadata", "uid")
}

// value is that of a ConfigMap made by configMap, or "" if there is none.
func (w *world) value(name string) string {
	w.t.Helper()
	return w.find("configmap/"+name).Text("data", "key")
}

func (w *world) replicas(name string) int64 {
	w.t.Helper()
	n, _ := w.get("deployment/"+name).Get("spec", "replicas").(int64)
	return n
}

func (w *world) exist(ids ...string) {
	w.t.Helper()
	for _, id := range ids {
		if w.get(id).Get("metadata", "deletionTimestamp") != nil {
			w.t.Fatalf("%s is being deleted", id)
		}
	}
}

func (w *world) absent(ids ...string) {
	w.t.Helper()
	for _, id := range ids {
		if w.find(id) != nil {
			w.t.Fatalf("%s exists", id)
		}
	}
}

func (w *world) awaitValue(name, want string) {
	w.t.Helper()
	eventually(w.t, fmt.Sprintf("configmap/%s has %q", name, want), func() bool { return w.value(name) == want })
}

func (w *world) awaitReplicas(name string, want int64) {
	w.t.Helper()
	eventually(w.t, fmt.Sprintf("deployment/%s has %d replicas", name, want), func() bool { return w.replicas(name) == want })
}

func (w *world) awaitExists(id string) {
	w.t.Helper()
	eventually(w.t, id+" exists", func() bool { return w.find(id) != nil })
}

// awaitTerminating fails if the object goes before it has been seen with a deletion timestamp.
func (w *world) awaitTerminating(id string) {
	w.t.Helper()
	eventually(w.t, id+" is terminating", func() bool { return w.get(id).Text("metadata", "deletionTimestamp") != "" })
}

func (w *world) awaitGone(id string) {
	w.t.Helper()
	eventually(w.t, id+" is gone", func() bool { return w.find(id) == nil })
}

func (w *world) configMaps() []core.ConfigMap {
	w.t.Helper()
	list, err := cluster.Client.CoreV1().ConfigMaps(w.ns).List(w.t.Context(),
		metav1.ListOptions{FieldSelector: "metadata.name!=kube-root-ca.crt"})
	check(w.t, err)
	return list.Items
}

// values are those of the world's ConfigMaps, by name.
func (w *world) values() map[string]string {
	w.t.Helper()
	values := map[string]string{}
	for _, c := range w.configMaps() {
		values[c.Name] = c.Data["key"]
	}
	return values
}
