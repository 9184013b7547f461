package kube

import (
	"context"
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/object"
)

// Live is an object as the server gave it.
type Live struct {
	metav1.ObjectMeta
	JSON []byte
}

func parseLive(data []byte) (*Live, error) {
	var parsed struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	}
	err := json.Unmarshal(data, &parsed)
	return &Live{ObjectMeta: parsed.Metadata, JSON: data}, err
}

// LiveOf is for an object that the server has given, and another library has decoded.
func LiveOf(fields object.Fields) (*Live, error) {
	data, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return parseLive(data)
}

// Fields decodes a copy that the caller may change.
func (l *Live) Fields() object.Fields {
	fields, _ := object.Decode(l.JSON) // it was parsed on arrival
	return fields
}

// Ref is the address of one object.
type Ref struct {
	Resource
	Namespace, Name string
}

// At gives the address of an object of this resource.
func (r Resource) At(namespace, name string) Ref { return Ref{r, namespace, name} }

// ID is the object's identity.
func (r Ref) ID() object.ID {
	return object.ID{GroupKind: r.GroupKind, Namespace: r.Namespace, Name: r.Name}
}

// IsSegment reports whether a name or namespace that a manifest gives would stay one step of a URL's path.
func IsSegment(text string) bool {
	return !strings.ContainsAny(text, "/%") && text != "." && text != ".."
}

func (r Ref) url() string { return r.path(r.Namespace, r.Name) }

// Get reads an object.
func (c *Client) Get(ctx context.Context, ref Ref) (*Live, error) {
	reply, err := c.do(ctx, request{path: ref.url()})
	if err != nil {
		return nil, err
	}
	return parseLive(reply.body)
}
