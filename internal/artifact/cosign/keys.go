package cosign

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Keys accept a signature by any of them. As in Flux, it needs no transparency log.
type Keys []crypto.PublicKey

var errNoKey = errors.New("has no good signature by any of the keys")

// ParseKeys reads the *.pub entries of a Secret.
func ParseKeys(secret map[string][]byte) (keys Keys, err error) {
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

func (Keys) refusal([]string) error { return errNoKey }

func (k Keys) checkTagged(s taggedSignature) error {
	if !k.haveSigned(s.payload, s.value) {
		return errNoKey
	}
	return nil
}

// checkBundle reads the DSSE envelope, whose payload is an in-toto statement.
func (k Keys) checkBundle(data []byte, artifact v1.Hash) error {
	var bundle struct {
		Envelope struct {
			Payload     []byte
			PayloadType string
			Signatures  []struct{ Sig []byte }
		} `json:"dsseEnvelope"`
	}
	type subject struct{ Digest struct{ SHA256 string } }
	var statement struct{ Subject []subject }
	e := &bundle.Envelope
	if json.Unmarshal(data, &bundle) != nil || json.Unmarshal(e.Payload, &statement) != nil {
		return errNoKey
	}
	if !slices.ContainsFunc(statement.Subject, func(s subject) bool { return "sha256:"+s.Digest.SHA256 == artifact.String() }) {
		return errNoKey
	}
	signed := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(e.PayloadType), e.PayloadType, len(e.Payload), e.Payload)
	for _, s := range e.Signatures[:min(len(e.Signatures), maxSignatures)] {
		if k.haveSigned(signed, s.Sig) {
			return nil
		}
	}
	return errNoKey
}

func (k Keys) haveSigned(message, signature []byte) bool {
	digest := sha256.Sum256(message)
	return slices.ContainsFunc(k, func(key crypto.PublicKey) bool {
		switch key := key.(type) {
		case *ecdsa.PublicKey:
			return ecdsa.VerifyASN1(key, digest[:], signature)
		case *rsa.PublicKey:
			return rsa.VerifyPKCS1v15(key, crypto.SHA256, digest[:], signature) == nil
		case ed25519.PublicKey:
			return ed25519.Verify(key, message, signature)
		}
		return false
	})
}
