package ledger

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// A source's state is in Secrets, since the digest of a Secret is enough to
// guess a weak value. Each holds one gzipped JSON document.
const (
	partLabel  = "weir.dev/part"
	secretType = "weir.dev/state"
	dataKey    = "state.json.gz"
	// maxDocument is far more than any part holds, and stops a gzip bomb.
	maxDocument = 64 << 20
)

// ErrConflict means that another writer has changed the stored state, which must be loaded again.
var ErrConflict = errors.New("another writer has changed it")

// NewerFormatError is state that a later release wrote. Going on could lose it.
type NewerFormatError struct {
	Secret        string
	Format, Known int
}

func (e *NewerFormatError) Error() string {
	return fmt.Sprintf("%s has format %d, and this weir reads up to %d: run the newer weir that wrote it", e.Secret,
		e.Format, e.Known)
}

// record is one stored part.
type record struct {
	part string
	// version is the Secret's resourceVersion, or empty if there is none. A Lease
	// does not fence, so every write is conditional on it.
	version string
	dirty   bool
}

// A compressor takes a megabyte to set up.
var compressors = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return w
}}

func encode[T any](document T) ([]byte, error) {
	var packed bytes.Buffer
	w := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(&packed)
	if err := json.NewEncoder(w).Encode(document); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return packed.Bytes(), nil
}

// decode reads a part, if its format is one that this release knows.
func decode[T any](secret *kube.Live, known int) (document T, err error) {
	packed, err := base64.StdEncoding.DecodeString(secret.Fields().Text("data", dataKey))
	if err != nil {
		return document, err
	}
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return document, err
	}
	data, err := io.ReadAll(io.LimitReader(r, maxDocument))
	if err != nil {
		return document, err
	}
	var header struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return document, err
	}
	switch {
	case header.Format > known:
		return document, &NewerFormatError{
			Secret: secret.Namespace + ":secret/" + secret.Name, Format: header.Format, Known: known,
		}
	case header.Format < 1:
		return document, errors.New("it has no format version")
	}
	err = json.Unmarshal(data, &document)
	return document, err
}

// write stores a part, and returns its new version.
func (r record) write(ctx context.Context, client *kube.Client, owner object.Owner, packed []byte) (string, error) {
	defer client.StateSlots().Acquire(ctx)()
	ref := kube.Secrets.At(owner.Namespace, owner.StateName(r.part))
	secret := object.Fields{"apiVersion": "v1", "kind": "Secret", "type": secretType}
	secret.Set(ref.Name, "metadata", "name")
	secret.Set(owner.Name, "metadata", "labels", object.StateLabel)
	secret.Set(r.part, "metadata", "labels", partLabel)
	secret.Set(base64.StdEncoding.EncodeToString(packed), "data", dataKey)

	writer := kube.Writer{Client: client, Manager: owner.Manager()}
	var written kube.Written
	var err error
	if r.version != "" {
		secret.Set(r.version, "metadata", "resourceVersion")
		written, err = writer.Update(ctx, ref, secret)
		delete(secret.Map("metadata"), "resourceVersion")
	}
	if r.version == "" || apierrors.IsNotFound(err) {
		written, err = writer.Create(ctx, ref, secret)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return checkConflict(ctx, client, ref, secret)
	} else if err != nil {
		return "", fmt.Errorf("%s: %w", ref.ID(), err)
	}
	return written.ResourceVersion, nil
}

// checkConflict tells a real conflict from a write that went through although its answer was lost.
func checkConflict(ctx context.Context, client *kube.Client, ref kube.Ref, sent object.Fields) (string, error) {
	live, err := client.Get(ctx, ref)
	if err == nil && live.Fields().Text("data", dataKey) == sent.Text("data", dataKey) {
		return live.ResourceVersion, nil
	}
	return "", fmt.Errorf("%s: %w", ref.ID(), ErrConflict)
}
