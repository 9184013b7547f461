// Package cosign verifies the signatures that Cosign has stored beside an artifact in a registry.
package cosign

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// The limits on what is read of an artifact's signatures, and on how many reasons are given for refusing them.
const (
	maxSignatures    = 100
	maxSignatureSize = 1 << 20
	maxReasons       = 3
)

var errMalformed = errors.New("a signature is malformed")

// Policy says whose signatures count. It is either Keys or Keyless.
type Policy interface {
	// checkTagged checks a signature of Cosign 2, whose payload is known to name the artifact.
	checkTagged(s taggedSignature) error
	// checkBundle checks a Sigstore bundle, which is what Cosign 3 stores.
	checkBundle(bundle []byte, artifact v1.Hash) error
	// refusal returns the error for an artifact none of whose signatures is accepted.
	refusal(reasons []string) error
}

// taggedSignature is a layer of the tag sha256-….sig.
type taggedSignature struct {
	payload, value []byte
	annotations    map[string]string
}

// visitor is called with each signature. If it returns an error, no more are read.
type visitor func(v1.Descriptor, []byte) error

// errVerified stops the reading at the first good signature.
var errVerified = errors.New("a signature is good")

// Verify looks for one signature of an artifact that the policy accepts.
// Its error completes a sentence that begins with the artifact's name.
func Verify(artifact name.Digest, policy Policy, options []remote.Option) error {
	digest, err := v1.NewHash(artifact.DigestStr())
	if err != nil {
		return fmt.Errorf("cannot be verified: %w", err)
	}
	var reasons []string
	note := func(err error) error { // Each signature is checked as it is read, so that none need be kept.
		if err == nil {
			return errVerified
		}
		reason := fmt.Sprintf("%.400s", err) // It may quote the signature.
		if len(reasons) < maxReasons && !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
		return nil
	}
	err = readTagged(artifact, options, func(layer v1.Descriptor, payload []byte) error {
		return note(checkLayer(policy, layer, payload, digest))
	})
	if !errors.Is(err, errVerified) {
		err = errors.Join(err, readBundles(artifact, options, func(_ v1.Descriptor, bundle []byte) error {
			return note(policy.checkBundle(bundle, digest))
		}))
	}
	switch {
	case errors.Is(err, errVerified):
		return nil
	case err != nil:
		return fmt.Errorf("cannot be verified: %w", err)
	case len(reasons) == 0:
		return errors.New("is not signed")
	}
	return policy.refusal(reasons)
}

func checkLayer(policy Policy, layer v1.Descriptor, payload []byte, artifact v1.Hash) error {
	var claim struct {
		Critical struct {
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			}
		}
	}
	value, err := base64.StdEncoding.DecodeString(layer.Annotations["dev.cosignproject.cosign/signature"])
	if err != nil || json.Unmarshal(payload, &claim) != nil {
		return errMalformed
	}
	if claim.Critical.Image.Digest != artifact.String() {
		return errors.New("a signature is of another artifact")
	}
	return policy.checkTagged(taggedSignature{payload, value, layer.Annotations})
}

// readTagged visits the signatures of Cosign 2.
func readTagged(artifact name.Digest, options []remote.Option, visit visitor) error {
	tag := artifact.Context().Tag(strings.Replace(artifact.DigestStr(), ":", "-", 1) + ".sig")
	err := readLayers(tag, "application/vnd.dev.cosign.simplesigning", options, visit)
	if answer, is := errors.AsType[*transport.Error](err); is && answer.StatusCode == http.StatusNotFound {
		return nil
	}
	return err
}

// readBundles visits the signatures of Cosign 3, which are OCI referrers of the artifact.
func readBundles(artifact name.Digest, options []remote.Option, visit visitor) error {
	index, err := remote.Referrers(artifact, options...)
	if err != nil {
		return err
	}
	referrers, err := index.IndexManifest()
	if err != nil {
		return err
	}
	for _, referrer := range referrers.Manifests[:min(len(referrers.Manifests), maxSignatures)] {
		at := artifact.Context().Digest(referrer.Digest.String())
		err = errors.Join(err, readLayers(at, "application/vnd.dev.sigstore.bundle", options, visit))
		if errors.Is(err, errVerified) {
			return err
		}
	}
	if len(referrers.Manifests) > maxSignatures {
		err = errors.Join(err, fmt.Errorf("only the first %d of the manifests that refer to it are read", maxSignatures))
	}
	return err
}

// readLayers visits the small layers of a manifest whose media type has a prefix.
func readLayers(at name.Reference, mediaType string, options []remote.Option, visit visitor) error {
	image, err := remote.Image(at, options...)
	if err != nil {
		return err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	for _, described := range manifest.Layers[:min(len(manifest.Layers), maxSignatures)] {
		if !strings.HasPrefix(string(described.MediaType), mediaType) || described.Size > maxSignatureSize {
			continue
		}
		data, err := readLayer(image, described.Digest)
		if err != nil {
			return err
		}
		if err := visit(described, data); err != nil {
			return err
		}
	}
	return nil
}

func readLayer(image v1.Image, digest v1.Hash) ([]byte, error) {
	layer, err := image.LayerByDigest(digest)
	if err != nil {
		return nil, err
	}
	content, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(io.LimitReader(content, maxSignatureSize+1))
}
