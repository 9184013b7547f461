package safety

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// listing is the input of a decision: some objects, which are named as "Kind/name" in tests.
type listing struct {
	ids     []object.ID
	objects map[object.ID]*kube.Live
	// forbidden is a kind that may not be read.
	forbidden string
}

var groups = map[string]string{
	"Deployment": "apps", "ReplicaSet": "apps", "StatefulSet": "apps", "CronJob": "batch", "Job": "batch",
	"Role": object.Role.Group, "RoleBinding": object.Role.Group, "CustomResourceDefinition": object.CRD.Group,
	"Database": "example.com", "Tenant": "example.com", "PriorityClass": "scheduling.k8s.io",
	"Ingress": "networking.k8s.io", "VolumeSnapshot": snapshotGroup,
}

func idOf(name string) object.ID {
	kind, name, _ := strings.Cut(name, "/")
	id := object.ID{GroupKind: object.GroupKind{Group: groups[kind], Kind: kind}, Namespace: "shop", Name: name}
	if slices.Contains([]string{"Namespace", "CustomResourceDefinition", "Tenant", "PriorityClass"}, kind) {
		id.Namespace = ""
	}
	return id
}

// list reads lines of the form "Kind/name [< Owner/name] [{fields}]".
func list(t *testing.T, lines []string) *listing {
	l := &listing{objects: map[object.ID]*kube.Live{}}
	for _, line := range lines {
		names, body, hasBody := strings.Cut(line, " {")
		name, owner, owned := strings.Cut(names, " < ")
		fields := object.Fields{}
		if hasBody {
			if err := yaml.Unmarshal([]byte("{"+body), &fields); err != nil {
				t.Fatal(err)
			}
		}
		id := idOf(name)
		fields.Set(id.Name, "metadata", "name")
		fields.Set(id.Namespace, "metadata", "namespace")
		fields.Set(types.UID(name), "metadata", "uid")
		if o := idOf(owner); owned {
			reference := map[string]string{"apiVersion": o.APIVersion("v1"), "kind": o.Kind, "name": o.Name, "uid": owner}
			fields.Set([]map[string]string{reference}, "metadata", "ownerReferences")
		}
		whole, errWhole := json.Marshal(fields)
		metadata, errMetadata := json.Marshal(fields["metadata"])
		live := &kube.Live{JSON: whole}
		if err := errors.Join(errWhole, errMetadata, json.Unmarshal(metadata, &live.ObjectMeta)); err != nil {
			t.Fatal(err)
		}
		l.ids, l.objects[id] = append(l.ids, id), live
	}
	return l
}

func (l *listing) refuses(kind string) error {
	if kind == l.forbidden {
		return apierrors.NewForbidden(schema.GroupResource{Resource: kind}, "", errors.New("no right"))
	}
	return nil
}

func (l *listing) Get(_ context.Context, ref kube.Ref) (*kube.Live, error) {
	if err := l.refuses(ref.Kind); err != nil {
		return nil, err
	}
	if live := l.objects[idOf(ref.Kind+"/"+ref.Name)]; live != nil {
		return live, nil
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{}, ref.Name)
}

func (l *listing) List(_ context.Context, query kube.Query, visit func(*kube.Live) bool) (string, error) {
	if err := l.refuses(query.Kind); err != nil {
		return "", err
	}
	for _, id := range l.ids {
		if id.GroupKind == query.GroupKind && !visit(l.objects[id]) {
			break
		}
	}
	return "", nil
}

func (l *listing) AnyVersion(_ context.Context, kind object.GroupKind, version string) (kube.Resource, error) {
	return kube.Resource{GroupKind: kind, Version: version}, nil
}

func (l *listing) ForgetGroup(string) {}

func (l *listing) NamespacedResources(context.Context) ([]kube.Resource, error) {
	var resources []kube.Resource
	for _, id := range l.ids {
		if resource := (kube.Resource{GroupKind: id.GroupKind}); id.Namespace != "" && !slices.Contains(resources, resource) {
			resources = append(resources, resource)
		}
	}
	return resources, nil
}

func (l *listing) ServiceAccount(context.Context) (object.ID, error) {
	return object.ID{GroupKind: object.ServiceAccount, Namespace: "weir", Name: "weir"}, nil
}
