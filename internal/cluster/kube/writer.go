package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/object"
)

// Writer writes as one field manager.
type Writer struct {
	Client  *Client
	Manager string
	// DryRun has the server check each write, and store none.
	DryRun bool
}

// Written is the server's answer to a write.
type Written struct {
	*Live
	Created  bool
	Warnings []string
}

// CreateOnly is a resourceVersion that no object has. An apply that carries it
// creates the object or answers 409, which saves a read before each new object.
const CreateOnly = "1"

// Apply is a forced server-side apply. With a version, it changes only that
// version of the object, or creates it if there is none.
func (w Writer) Apply(ctx context.Context, ref Ref, fields object.Fields, version string) (Written, error) {
	written, err := w.apply(ctx, ref, fields, version)
	if version != CreateOnly || !refusesVersion(err) {
		return written, err
	}
	// An aggregated API, such as Calico's, may take no version on a create.
	// Then a read has to show that there is no object.
	_, err = w.Client.Get(ctx, ref)
	switch {
	case err == nil:
		return Written{}, apierrors.NewConflict(schema.GroupResource{Group: ref.Group, Resource: ref.Plural}, ref.Name,
			errors.New("it exists"))
	case apierrors.IsNotFound(err):
		return w.apply(ctx, ref, fields, "")
	}
	return Written{}, err
}

func refusesVersion(err error) bool {
	return !apierrors.IsConflict(err) && strings.Contains(strings.ToLower(statusOf(err).Message), "resourceversion")
}

func (w Writer) apply(ctx context.Context, ref Ref, fields object.Fields, version string) (Written, error) {
	if version != "" {
		fields.Set(version, "metadata", "resourceVersion")
		defer delete(fields.Map("metadata"), "resourceVersion")
	}
	return w.write(ctx, applyRequest(ref.url()), fields)
}

// Create makes an object that must not exist.
func (w Writer) Create(ctx context.Context, ref Ref, fields object.Fields) (Written, error) {
	return w.write(ctx, request{method: http.MethodPost, path: ref.path(ref.Namespace, ""), query: url.Values{}}, fields)
}

// Update replaces the version of an object that fields name.
func (w Writer) Update(ctx context.Context, ref Ref, fields object.Fields) (Written, error) {
	return w.write(ctx, request{method: http.MethodPut, path: ref.url(), query: url.Values{}}, fields)
}

// Overwrite replaces the version of an object that was read, as Update does, but needs only the right to patch.
// The fields must have that version in their metadata.
func (w Writer) Overwrite(ctx context.Context, ref Ref, live *Live, fields object.Fields) (Written, error) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value,omitempty"`
	}
	var patch []operation
	for key := range live.Fields() {
		if _, stays := fields[key]; !stays {
			patch = append(patch, operation{Op: "remove", Path: object.Path{key}.Pointer()})
		}
	}
	for key, value := range fields {
		if value != nil {
			patch = append(patch, operation{Op: "add", Path: object.Path{key}.Pointer(), Value: value})
		}
	}
	return w.write(ctx, patchRequest(ref.url(), types.JSONPatchType), patch)
}

// Merge sends a JSON merge patch to one version of an object.
func (w Writer) Merge(ctx context.Context, ref Ref, patch object.Fields, version string) (Written, error) {
	patch.Set(version, "metadata", "resourceVersion")
	return w.write(ctx, patchRequest(ref.url(), types.MergePatchType), patch)
}

// MergeStatus sends a JSON merge patch to the status of the object that has this UID.
func (w Writer) MergeStatus(ctx context.Context, ref Ref, patch object.Fields, uid types.UID) (Written, error) {
	patch.Set(uid, "metadata", "uid")
	return w.write(ctx, patchRequest(ref.url()+"/status", types.MergePatchType), patch)
}

// ReplaceStatus sets the whole status of the object that has this UID, and gives its new version.
// A field that an older CRD lacks is dropped.
func (w Writer) ReplaceStatus(ctx context.Context, ref Ref, uid types.UID, status json.RawMessage) (string, error) {
	const patch = `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/status","value":%s}]`
	r := patchRequest(ref.url()+"/status", types.JSONPatchType)
	return w.writeStatus(ctx, r, fmt.Appendf(nil, patch, uid, status))
}

// ApplyStatus is a forced server-side apply to the status of the object that has this UID. It gives the new version.
func (w Writer) ApplyStatus(ctx context.Context, ref Ref, uid types.UID, status json.RawMessage) (string, error) {
	const manifest = `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q,"uid":%q},"status":%s}`
	r := applyRequest(ref.url() + "/status")
	return w.writeStatus(ctx, r, fmt.Appendf(nil, manifest, ref.APIVersion(ref.Version), ref.Kind, ref.Name, uid, status))
}

// writeStatus gives the object's new version. Unlike write, it lets the server drop unknown fields.
func (w Writer) writeStatus(ctx context.Context, r request, body []byte) (string, error) {
	r.accept = metadataOnly
	answer, err := getJSON[metav1.PartialObjectMetadata](ctx, w.Client, w.withBody(r, body))
	return answer.ResourceVersion, err
}

func patchRequest(path string, kind types.PatchType) request {
	return request{method: http.MethodPatch, path: path, contentType: string(kind), query: url.Values{}}
}

func applyRequest(path string) request {
	r := patchRequest(path, types.ApplyYAMLPatchType)
	r.query.Set("force", "true")
	return r
}

// withBody gives a request its JSON body, and the options that every write has.
func (w Writer) withBody(r request, body []byte) request {
	r.query.Set("fieldManager", w.Manager)
	if w.DryRun {
		r.query.Set("dryRun", metav1.DryRunAll)
	}
	r.body = escapeForYAML(body)
	return r
}

func (w Writer) write(ctx context.Context, r request, body any) (Written, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return Written{}, err
	}
	r = w.withBody(r, data)
	r.query.Set("fieldValidation", metav1.FieldValidationStrict)
	reply, err := w.Client.do(ctx, r)
	if err != nil {
		return Written{}, err
	}
	live, err := parseLive(reply.body)
	return Written{Live: live, Created: reply.created, Warnings: reply.warnings}, err
}

var notYAML = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// escapeForYAML escapes the characters that JSON may hold as they are and YAML may not. The server reads an apply as YAML.
func escapeForYAML(data []byte) []byte {
	if !slices.ContainsFunc(data, func(b byte) bool { return b >= 0x7f }) {
		return data // most are plain ASCII, and the search is slow
	}
	return notYAML.ReplaceAllFunc(data, func(character []byte) []byte {
		r, _ := utf8.DecodeRune(character)
		return fmt.Appendf(nil, `\u%04x`, r)
	})
}

// Delete deletes the very version of the object that was read, or any version if the caller has cleared that.
// It leaves the object's children to the garbage collector.
func (w Writer) Delete(ctx context.Context, ref Ref, live *Live) error {
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	if live.ResourceVersion == "" {
		options.Preconditions.ResourceVersion = nil
	}
	if w.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	_, err = w.Client.do(ctx, request{method: http.MethodDelete, path: ref.url(), body: body})
	return err
}
