package cosign

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/verify"
)

// Keyless accepts a signature whose certificate a Sigstore has issued to one of the identities, or if there are none,
// to anyone. The signature must be in the Sigstore's transparency log, from a time when the certificate was valid, and
// the certificate must have a timestamp of its certificate transparency log.
// The proofs are stored with the signature, so no log is asked.
type Keyless struct {
	Root       *TrustedRoot
	Identities []Identity
}

// Identity has patterns for an OIDC issuer and a subject. As in Flux, they are not anchored.
type Identity struct{ Issuer, Subject *regexp.Regexp }

func (Keyless) refusal(reasons []string) error {
	return fmt.Errorf("has no good keyless signature: %s", strings.Join(reasons, "; "))
}

// recoverAsMalformed keeps a signature that makes the library panic from ending the daemon.
// Anyone who may push to the registry can store such a signature.
func recoverAsMalformed(err *error) {
	if recover() != nil {
		*err = errMalformed
	}
}

func (k Keyless) checkTagged(s taggedSignature) (err error) {
	defer recoverAsMalformed(&err)
	converted, err := s.asBundle()
	if err != nil {
		return err
	}
	return k.check(converted, verify.WithArtifact(bytes.NewReader(s.payload)))
}

func (k Keyless) checkBundle(data []byte, artifact v1.Hash) (err error) {
	defer recoverAsMalformed(&err)
	var b bundle.Bundle
	if err := b.UnmarshalJSON(data); err != nil {
		return fmt.Errorf("a bundle is malformed: %w", err)
	}
	if b.GetDsseEnvelope() == nil {
		return errors.New("a bundle has no DSSE envelope")
	}
	digest, _ := hex.DecodeString(artifact.Hex) // It has been parsed.
	return k.check(&b, verify.WithArtifactDigest(artifact.Algorithm, digest))
}

var (
	errNoCertificate = errors.New("a signature has no certificate, so it needs a public key")
	errNotLogged     = errors.New("a signature has no entry of a transparency log")
)

func (k Keyless) check(b *bundle.Bundle, signed verify.ArtifactPolicyOption) error {
	material := b.GetVerificationMaterial()
	switch {
	case material.GetPublicKey() != nil:
		return errNoCertificate
	case len(material.GetTlogEntries()) == 0:
		return errNotLogged
	}
	// The time of signing is the log's, or a timestamp authority's, since Rekor v2 gives none.
	verifier, err := verify.NewVerifier(k.Root, verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1),
		verify.WithSignedCertificateTimestamps(1), verify.WithoutStatementPredicate())
	if err != nil {
		return err
	}
	// The identity is matched below, since the library refuses the empty patterns that Flux allows.
	result, err := verifier.Verify(b, verify.NewPolicy(signed, verify.WithoutIdentitiesUnsafe()))
	if err != nil {
		return err
	}
	issuer, subject := result.Signature.Certificate.Issuer, result.Signature.Certificate.SubjectAlternativeName
	matches := func(i Identity) bool { return i.Issuer.MatchString(issuer) && i.Subject.MatchString(subject) }
	if len(k.Identities) > 0 && !slices.ContainsFunc(k.Identities, matches) {
		return fmt.Errorf("no identity matches the subject %q of the issuer %q", subject, issuer)
	}
	return nil
}

// asBundle converts a signature of Cosign 2 to a bundle of version 0.1, which takes the log's signed promise in place
// of an inclusion proof.
func (s taggedSignature) asBundle() (*bundle.Bundle, error) {
	certificate, _ := pem.Decode([]byte(s.annotations["dev.sigstore.cosign/certificate"]))
	if certificate == nil {
		return nil, errNoCertificate
	}
	entry, err := parseLogEntry(s.annotations["dev.sigstore.cosign/bundle"])
	if err != nil {
		return nil, err
	}
	digest, leaf := sha256.Sum256(s.payload), &protocommon.X509Certificate{RawBytes: certificate.Bytes}
	return bundle.NewBundle(&protobundle.Bundle{
		MediaType: "application/vnd.dev.sigstore.bundle+json;version=0.1",
		VerificationMaterial: &protobundle.VerificationMaterial{
			Content:     &protobundle.VerificationMaterial_Certificate{Certificate: leaf},
			TlogEntries: []*protorekor.TransparencyLogEntry{entry},
		},
		Content: &protobundle.Bundle_MessageSignature{MessageSignature: &protocommon.MessageSignature{
			MessageDigest: &protocommon.HashOutput{Algorithm: protocommon.HashAlgorithm_SHA2_256, Digest: digest[:]},
			Signature:     s.value,
		}},
	})
}

func parseLogEntry(annotation string) (*protorekor.TransparencyLogEntry, error) {
	if annotation == "" {
		return nil, errNotLogged
	}
	var logged struct {
		SignedEntryTimestamp []byte
		Payload              struct {
			Body                     []byte
			IntegratedTime, LogIndex int64
			LogID                    string
		}
	}
	errJSON := json.Unmarshal([]byte(annotation), &logged)
	logID, errID := hex.DecodeString(logged.Payload.LogID)
	if errJSON != nil || errID != nil {
		return nil, errors.New("a signature's entry of the transparency log is malformed")
	}
	return &protorekor.TransparencyLogEntry{
		LogId:             &protocommon.LogId{KeyId: logID},
		LogIndex:          logged.Payload.LogIndex,
		IntegratedTime:    logged.Payload.IntegratedTime,
		KindVersion:       &protorekor.KindVersion{Kind: "hashedrekord", Version: "0.0.1"},
		InclusionPromise:  &protorekor.InclusionPromise{SignedEntryTimestamp: logged.SignedEntryTimestamp},
		CanonicalizedBody: logged.Payload.Body,
	}, nil
}
