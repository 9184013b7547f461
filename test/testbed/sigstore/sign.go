package sigstore

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Signature says how to sign. Its certificate was issued an hour ago, so it has expired since, as real ones have.
type Signature struct {
	Sigstore
	// The subject must be a URL.
	Issuer, Subject string
	// Bundle asks for the layout of Cosign 3, and not 2.
	Bundle bool

	// Digest is signed in place of the artifact's.
	Digest string
	// Delay is the time from the certificate's issue to the entry in the log.
	Delay time.Duration
	// Unlogged leaves the entry out.
	Unlogged bool
	// WrongKey signs with another key than the certificate's.
	WrongKey bool
}

// signing is one use of a certificate.
type signing struct {
	Signature
	key         Key
	certificate *pem.Block
	logged      time.Time
}

// Push signs an artifact. In the layout of Cosign 2, it replaces any earlier signature.
func (s Signature) Push(artifact name.Digest, options ...remote.Option) error {
	key, issued := newKey(), time.Now().Add(-time.Hour)
	certificate := &pem.Block{Type: "CERTIFICATE", Bytes: s.issue(key, s.Issuer, s.Subject, issued)}
	g := signing{Signature: s, key: key, certificate: certificate, logged: issued.Add(s.Delay)}
	g.Digest = cmp.Or(s.Digest, artifact.DigestStr())
	if s.WrongKey {
		g.key = newKey()
	}
	image := mutate.MediaType(empty.Image, types.OCIManifestSchema1)
	if !s.Bundle {
		tag := artifact.Context().Tag(strings.Replace(artifact.DigestStr(), ":", "-", 1) + ".sig")
		return remote.Write(tag, must(mutate.Append(image, g.taggedLayer())), options...)
	}
	subject, err := remote.Head(artifact, options...)
	if err != nil {
		return err
	}
	image = must(mutate.AppendLayers(mutate.ConfigMediaType(image, bundleType), static.NewLayer(g.bundle(), bundleType)))
	image = mutate.Subject(image, *subject).(v1.Image)
	return remote.Write(artifact.Context().Digest(must(image.Digest()).String()), image, options...)
}

func hashOf(data []byte) fields {
	return fields{"algorithm": "sha256", "value": hex.EncodeToString(hash(data))}
}

// promise gives what Rekor signs when it takes an entry, and its signature.
func (g signing) promise(body []byte) (fields, []byte) {
	entry := fields{"body": body, "integratedTime": g.logged.Unix(), "logIndex": 0, "logID": hex.EncodeToString(g.Rekor.id())}
	return entry, g.Rekor.sign(marshal(entry))
}

func (g signing) taggedLayer() mutate.Addendum {
	payload := marshal(fields{"critical": fields{
		"type": "cosign container image signature", "image": fields{"docker-manifest-digest": g.Digest},
	}})
	signature, certificate := g.key.sign(payload), pem.EncodeToMemory(g.certificate)
	annotations := map[string]string{
		"dev.cosignproject.cosign/signature": base64.StdEncoding.EncodeToString(signature),
		"dev.sigstore.cosign/certificate":    string(certificate),
	}
	if !g.Unlogged {
		entry, promise := g.promise(marshal(fields{"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": fields{
			"data":      fields{"hash": hashOf(payload)},
			"signature": fields{"content": signature, "publicKey": fields{"content": certificate}},
		}}))
		annotations["dev.sigstore.cosign/bundle"] = string(marshal(fields{"Payload": entry, "SignedEntryTimestamp": promise}))
	}
	return mutate.Addendum{
		Layer: static.NewLayer(payload, "application/vnd.dev.cosign.simplesigning.v1+json"), Annotations: annotations,
	}
}

const bundleType = "application/vnd.dev.sigstore.bundle.v0.3+json"

func (g signing) bundle() []byte {
	const payloadType = "application/vnd.in-toto+json"
	statement := marshal(fields{
		"_type": "https://in-toto.io/Statement/v1", "predicateType": "https://sigstore.dev/cosign/sign/v1", "predicate": fields{},
		"subject": []fields{{"digest": fields{"sha256": strings.TrimPrefix(g.Digest, "sha256:")}}},
	})
	signature := g.key.sign(fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(payloadType), payloadType, len(statement), statement))
	envelope := fields{"payload": statement, "payloadType": payloadType, "signatures": []fields{{"sig": signature}}}
	material := fields{"certificate": fields{"rawBytes": g.certificate.Bytes}}
	if !g.Unlogged {
		body := marshal(fields{"apiVersion": "0.0.1", "kind": "dsse", "spec": fields{
			"envelopeHash": hashOf(marshal(envelope)), "payloadHash": hashOf(statement),
			"signatures": []fields{{"signature": signature, "verifier": pem.EncodeToMemory(g.certificate)}},
		}})
		_, promise := g.promise(body)
		material["tlogEntries"] = []fields{{
			"logId": fields{"keyId": g.Rekor.id()}, "kindVersion": fields{"kind": "dsse", "version": "0.0.1"},
			"integratedTime": g.logged.Unix(), "canonicalizedBody": body,
			"inclusionPromise": fields{"signedEntryTimestamp": promise}, "inclusionProof": g.proof(body),
		}}
	}
	return marshal(fields{"mediaType": bundleType, "verificationMaterial": material, "dsseEnvelope": envelope})
}

// proof is that of a log with one entry.
func (g signing) proof(body []byte) fields {
	root := hash(append([]byte{0}, body...))
	note := "rekor - 1\n1\n" + base64.StdEncoding.EncodeToString(root) + "\n"
	signature := base64.StdEncoding.EncodeToString(append(g.Rekor.id()[:4], g.Rekor.sign([]byte(note))...))
	return fields{"treeSize": 1, "rootHash": root, "checkpoint": fields{"envelope": note + "\n— rekor " + signature + "\n"}}
}
