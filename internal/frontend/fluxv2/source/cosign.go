package source

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// The limits on what is read of an artifact's signatures.
const (
	maxSignatures    = 100
	maxSignatureSize = 1 << 20
)

// signature is one of Cosign's, with the bytes that it is over and the digests that those name.
type signature struct {
	signed, value []byte
	subjects      []string
}

// verifyCosign looks for a signature of an artifact by any of the *.pub keys of a Secret. As in Flux, a signature by a
// key needs no transparency log.
func verifyCosign(artifact name.Digest, secret map[string][]byte, options []remote.Option) error {
	keys, err := publicKeys(secret)
	if err != nil {
		return fmt.Errorf("cannot be verified: %w", err)
	}
	var signed, verified bool
	check := func(s signature) { // Each is checked as it is read, so that none need be kept.
		signed = true
		verified = verified || slices.Contains(s.subjects, artifact.DigestStr()) && slices.ContainsFunc(keys, s.isBy)
	}
	err = taggedSignatures(artifact, options, check)
	if !verified {
		err = errors.Join(err, bundledSignatures(artifact, options, check))
	}
	switch {
	case verified:
		return nil
	case err != nil:
		return fmt.Errorf("cannot be verified: %w", err)
	case !signed:
		return errors.New("is not signed")
	}
	return errors.New("has no good signature by any of the keys")
}

func publicKeys(secret map[string][]byte) (keys []crypto.PublicKey, err error) {
	for _, file := range slices.Sorted(maps.Keys(secret)) {
		if !strings.HasSuffix(file, ".pub") {
			continue
		}
		block, _ := pem.Decode(secret[file])
		if block == nil {
			block = &pem.Block{}
		}
		key, err := x509.ParsePKIXPublicKey(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s is not a public key in PEM", file)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("the Secret has no key whose name ends in .pub")
	}
	return keys, nil
}

func (s signature) isBy(key crypto.PublicKey) bool {
	digest := sha256.Sum256(s.signed)
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		return ecdsa.VerifyASN1(key, digest[:], s.value)
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, digest[:], s.value) == nil
	case ed25519.PublicKey:
		return ed25519.Verify(key, s.signed, s.value)
	}
	return false
}

// taggedSignatures reads those of Cosign 2, which are the layers of the tag sha256-….sig.
func taggedSignatures(artifact name.Digest, options []remote.Option, visit func(signature)) error {
	tag := artifact.Context().Tag(strings.Replace(artifact.DigestStr(), ":", "-", 1) + ".sig")
	err := readLayers(tag, "application/vnd.dev.cosign.simplesigning", options, func(layer v1.Descriptor, payload []byte) {
		var claim struct {
			Critical struct {
				Image struct {
					Digest string `json:"docker-manifest-digest"`
				}
			}
		}
		value, err := base64.StdEncoding.DecodeString(layer.Annotations["dev.cosignproject.cosign/signature"])
		if err == nil && json.Unmarshal(payload, &claim) == nil {
			visit(signature{payload, value, []string{claim.Critical.Image.Digest}})
		}
	})
	if answer, is := errors.AsType[*transport.Error](err); is && answer.StatusCode == http.StatusNotFound {
		return nil
	}
	return err
}

// bundledSignatures reads those of Cosign 3, which are Sigstore bundles that refer to the artifact.
func bundledSignatures(artifact name.Digest, options []remote.Option, visit func(signature)) error {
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
		err = errors.Join(err, readLayers(at, "application/vnd.dev.sigstore.bundle", options, func(_ v1.Descriptor, bundle []byte) {
			for _, s := range signaturesIn(bundle) {
				visit(s)
			}
		}))
	}
	return err
}

// signaturesIn reads a bundle's DSSE envelope, whose payload is an in-toto statement.
func signaturesIn(data []byte) (found []signature) {
	var bundle struct {
		Envelope struct {
			Payload     []byte
			PayloadType string
			Signatures  []struct{ Sig []byte }
		} `json:"dsseEnvelope"`
	}
	var statement struct {
		Subject []struct{ Digest struct{ SHA256 string } }
	}
	envelope := &bundle.Envelope
	if json.Unmarshal(data, &bundle) != nil || json.Unmarshal(envelope.Payload, &statement) != nil {
		return nil
	}
	var subjects []string
	for _, subject := range statement.Subject {
		subjects = append(subjects, "sha256:"+subject.Digest.SHA256)
	}
	signed := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(envelope.PayloadType), envelope.PayloadType, len(envelope.Payload), envelope.Payload)
	for _, s := range envelope.Signatures[:min(len(envelope.Signatures), maxSignatures)] {
		found = append(found, signature{signed, s.Sig, subjects})
	}
	return found
}

// readLayers visits the small layers of a manifest whose media type has a prefix.
func readLayers(at name.Reference, mediaType string, options []remote.Option, visit func(v1.Descriptor, []byte)) error {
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
		visit(described, data)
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
