package fluxapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/show"
)

var workloadKinds = []object.GroupKind{
	object.Deployment, {Group: "apps", Kind: "DaemonSet"}, object.StatefulSet, {Group: "batch", Kind: "CronJob"},
	object.HelmRelease,
}

// antecedentAnnotation names the HelmRelease that made an object.
const antecedentAnnotation = "helm.fluxcd.io/antecedent"

// selection is the workloads of some IDs, or else of one namespace, or else all.
type selection struct {
	namespace string
	ids       []object.Pattern
}

func selectionOf(namespace string, ids []string) (selection, error) {
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == "" || id == "<all>" })
	for i, id := range ids {
		ids[i] = fullID(id)
	}
	patterns, err := object.ParsePatterns(ids)
	switch {
	case err != nil:
		return selection{}, malformed(err)
	case namespace != "" && len(ids) > 0:
		return selection{}, errors.New("give either a namespace or workloads, not both")
	case namespace != "" && object.CheckName(namespace) != nil:
		return selection{}, malformed(object.CheckName(namespace))
	}
	return selection{namespace, patterns}, nil
}

// visitor is given a live object, and what git has of it, which may be nothing.
type visitor func(id object.ID, fields object.Fields, inGit *engine.Item)

// visit lists the cluster's workloads, whoever manages them, as Flux v1 did. It keeps no cache, and decodes one object
// at a time.
func (s *Server) visit(
	ctx context.Context, pass *engine.Result, kinds []object.GroupKind, only selection, visit visitor,
) error {
	for _, kind := range kinds {
		resource, err := s.Source.Client.AnyVersion(ctx, kind, "v1")
		if _, unserved := errors.AsType[*kube.NotServedError](err); unserved {
			continue
		}
		if err != nil {
			return serverError(err)
		}
		seen := map[object.ID]bool{}
		for _, query := range s.queries(resource, only) {
			_, err := s.Source.Client.List(ctx, query, func(live *kube.Live) bool {
				if id := resource.At(live.Namespace, live.Name).ID(); !seen[id] && !isAddon(live) && s.Source.Allows(id) {
					seen[id] = true
					fields := live.Fields()
					fields["apiVersion"], fields["kind"] = resource.APIVersion(resource.Version), resource.Kind
					visit(id, fields, itemOf(pass, id))
				}
				return true
			})
			if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
				return serverError(fmt.Errorf("cannot list %s: %w", kind, err))
			}
		}
	}
	return nil
}

func itemOf(pass *engine.Result, id object.ID) *engine.Item {
	if pass == nil {
		return nil
	}
	return pass.Desired.Get(id)
}

func (s *Server) queries(resource kube.Resource, only selection) (queries []kube.Query) {
	for _, pattern := range only.ids {
		namespace, rest, _ := strings.Cut(pattern.String(), ":")
		_, name, _ := strings.Cut(rest, "/")
		if pattern.Matches(resource.At(namespace, name).ID()) && object.CheckName(namespace) == nil {
			queries = append(queries, kube.Query{Resource: resource, Namespace: namespace, Name: name})
		}
	}
	if len(only.ids) > 0 {
		return queries
	}
	if only.namespace != "" || len(s.Source.Namespaces) == 0 || !resource.Namespaced {
		return []kube.Query{{Resource: resource, Namespace: only.namespace}}
	}
	for _, namespace := range s.Source.Namespaces {
		queries = append(queries, kube.Query{Resource: resource, Namespace: namespace})
	}
	return queries
}

func isAddon(live *kube.Live) bool {
	mode := live.Labels["addonmanager.kubernetes.io/mode"]
	return live.Namespace == "kube-system" &&
		(live.Labels["kubernetes.io/cluster-service"] == "true" || mode == "EnsureExists" || mode == "Reconcile")
}

// export gives the Namespaces and the workloads as manifests that could be committed.
func (s *Server) export(r *http.Request) (reply, error) {
	pass, _, _ := s.Daemon.View(r.Context())
	var stream, leftOut []byte
	var withheld error
	kinds := append([]object.GroupKind{object.Namespace}, workloadKinds...)
	err := s.visit(r.Context(), pass, kinds, selection{}, func(id object.ID, fields object.Fields, inGit *engine.Item) {
		if owner := s.otherOwner(fields); owner != "" {
			leftOut = fmt.Appendf(leftOut, "# %s is left out, since %s may have filled it from a secret.\n", id, owner)
			return
		}
		object.StripServerFields(fields)
		metadata := fields.Map("metadata")
		if pass == nil && metadata.Text("labels", object.OwnerLabel) != "" {
			withheld = errors.New("the daemon has not finished a sync yet, so it does not know which fields are secret")
		}
		delete(metadata.Map("labels"), object.OwnerLabel)
		delete(metadata.Map("labels"), fluxv1.MarkLabel)
		delete(metadata.Map("annotations"), fluxv1.ChecksumAnnotation)
		show.MaskLike(fields, s.secretPaths(id, inGit))
		stream = append(stream, "---\n"+show.YAML(fields)...)
	})
	return jsonReply(append(stream, leftOut...)), cmp.Or(err, withheld)
}

// otherOwner says what made an object from git, if that was not this source's own sync, which alone knows its secret
// fields.
func (s *Server) otherOwner(fields object.Fields) string {
	owner := fields.Text("metadata", "labels", object.OwnerLabel)
	switch {
	case owner == s.Source.Owner.Label():
		return ""
	case owner != "":
		return "another source"
	case fields.Text("metadata", "annotations", antecedentAnnotation) != "":
		return "its HelmRelease"
	}
	return ""
}

// secretPaths are the fields that git fills from a secret now, or did when the object was applied.
func (s *Server) secretPaths(id object.ID, inGit *engine.Item) []object.Path {
	paths := s.Daemon.SecretPaths(id)
	if inGit != nil {
		paths = append(paths, inGit.SecretPaths...)
	}
	return paths
}
