package sdk

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

// Helm's own marks on the objects of a release.
const (
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
	hookAnnotation      = "helm.sh/hook"
	policyAnnotation    = "helm.sh/resource-policy"
)

// Member is an object of a manifest.
type Member struct {
	kube.Ref
	Fields object.Fields
	// Template is the file of the chart that it came from.
	Template string
}

// Stays reports whether the chart tells Helm never to delete it.
func (m Member) Stays() bool {
	return isKeep(m.Fields.Text("metadata", "annotations", policyAnnotation))
}

// Stays reports the same of a live object.
func Stays(live *kube.Live) bool { return isKeep(live.Annotations[policyAnnotation]) }

func isKeep(policy string) bool { return strings.EqualFold(strings.TrimSpace(policy), "keep") }

func (m Member) isHook() bool { return m.Fields.Get("metadata", "annotations", hookAnnotation) != nil }

// MarksOrNone reports whether a live object has Helm's marks of this release, or those of no release.
func (n Name) MarksOrNone(live *kube.Live) bool {
	on := ReleaseOn(live)
	return cmp.Or(on.Name, n.Name) == n.Name && cmp.Or(on.Namespace, n.Namespace) == n.Namespace
}

// claims reports whether no other release, and no other tool, has taken a live object.
func (r *Release) claims(live *kube.Live) bool {
	return r.MarksOrNone(live) && (r.cluster.Shares || engine.Claimant(live, true, r.Claim()) == "")
}

var sourceComment = regexp.MustCompile(`(?m)^# Source: (.+)$`)

// parse reads a manifest with no request. Its members have only the kind, version, namespace and name that they give.
func parse(manifest string) (members []Member, err error) {
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifest)))
	for {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return members, nil
		} else if err != nil {
			return nil, err
		}
		template := "the manifest"
		if match := sourceComment.FindSubmatch(text); match != nil {
			template = string(bytes.TrimSpace(match[1]))
		}
		data, err := yaml.YAMLToJSON(text)
		var fields object.Fields
		if err == nil {
			fields, err = object.Decode(data)
		}
		if err == nil && len(fields) > 0 {
			members, err = appendMember(members, fields, template)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", template, err)
		}
	}
}

func appendMember(members []Member, fields object.Fields, template string) (_ []Member, err error) {
	m := Member{Fields: fields, Template: template}
	m.Group, m.Version = object.SplitAPIVersion(fields.Text("apiVersion"))
	m.Kind, m.Namespace, m.Name = fields.Text("kind"), fields.Text("metadata", "namespace"), fields.Text("metadata", "name")
	if _, hasItems := fields["items"]; hasItems && strings.HasSuffix(m.Kind, "List") {
		for _, item := range fields.Maps("items") {
			members, err = appendMember(members, item, template)
			if err != nil {
				return nil, err
			}
		}
		return members, nil
	}
	switch {
	case m.Kind == "" || m.Version == "":
		return nil, errors.New("an object has no apiVersion or no kind")
	case m.Name == "" && fields.Text("metadata", "generateName") == "":
		return nil, fmt.Errorf("a %s has no name", m.Kind)
	case !kube.IsSegment(m.Name) || !kube.IsSegment(m.Namespace):
		return nil, fmt.Errorf("a %s has a name or namespace that no object can have", m.Kind)
	}
	return append(members, m), nil
}

// Members gives the objects of a stored manifest, as Helm sends them. One whose version is no longer served is given
// in a version that is, and one whose kind has gone is left out, so that an old release can still be upgraded and removed.
func (r *Release) Members(ctx context.Context, manifest string) ([]Member, error) {
	return r.place(ctx, manifest, true)
}

// Locate gives the objects of a manifest as they are written, each with its ID.
// A kind that is not served is taken to have a namespace.
func (r *Release) Locate(ctx context.Context, manifest string) ([]Member, error) {
	members, err := parse(manifest)
	for i, m := range members {
		members[i].Namespace = cmp.Or(m.Namespace, r.Namespace)
		if resource, err := r.cluster.Client.AnyVersion(ctx, m.GroupKind, m.Version); err == nil && !resource.Namespaced {
			members[i].Namespace = ""
		}
	}
	return members, err
}

// place parses a manifest, finds each member's resource and namespace, and notes the values of its Secrets.
// If allowUnserved, a kind or version that is not served is treated as Members says. Otherwise it is an error.
func (r *Release) place(ctx context.Context, manifest string, allowUnserved bool) ([]Member, error) {
	parsed, err := parse(manifest)
	if err != nil {
		return nil, err
	}
	var members []Member
	for _, m := range parsed {
		if m.GroupKind == object.Secret {
			r.Secrets = append(r.Secrets, object.SecretValues(m.Fields)...)
		}
		resource, err := r.resource(ctx, m.GroupKind, m.Version)
		unserved, isUnserved := errors.AsType[*kube.NotServedError](err)
		excused := isUnserved && allowUnserved
		if excused && len(unserved.Versions) == 0 {
			continue
		}
		if err != nil && !excused {
			return nil, fmt.Errorf("%s: %w", m.Template, err)
		}
		m = r.address(m, resource)
		if !r.cluster.Allows(m.ID()) {
			return nil, fmt.Errorf("%s: %s is outside the namespaces of --k8s-allow-namespace", m.Template, m.ID())
		}
		members = append(members, m)
	}
	return members, nil
}

func (r *Release) resource(ctx context.Context, kind object.GroupKind, version string) (kube.Resource, error) {
	resource, err := r.cluster.Client.Resource(ctx, kind, version)
	if err != nil {
		r.cluster.Client.ForgetGroup(kind.Group)
		resource, err = r.cluster.Client.Resource(ctx, kind, version)
	}
	return resource, err
}

func (r *Release) address(m Member, resource kube.Resource) Member {
	m.Fields["apiVersion"] = resource.APIVersion(resource.Version)
	m.Resource = resource
	if resource.Namespaced {
		m.Namespace = cmp.Or(m.Namespace, r.Namespace)
		m.Fields.Set(m.Namespace, "metadata", "namespace")
	} else {
		m.Namespace = ""
		delete(m.Fields.Map("metadata"), "namespace")
	}
	return m
}

// Mark adds Helm's marks and the caller's.
func (r *Release) Mark(fields object.Fields) {
	fields.Set("Helm", "metadata", "labels", "app.kubernetes.io/managed-by")
	fields.Set(r.Name.Name, "metadata", "annotations", nameAnnotation)
	fields.Set(r.Namespace, "metadata", "annotations", namespaceAnnotation)
	for key, value := range r.Labels {
		fields.Set(value, "metadata", "labels", key)
	}
	for key, value := range r.Annotations {
		fields.Set(value, "metadata", "annotations", key)
	}
}
