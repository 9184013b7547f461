package sops

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	"github.com/getsops/sops/v3/keyservice"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// Preview reads encrypted files for a render with no cluster. A file that no key opens gets placeholders for its values.
type Preview struct {
	// Keys lets it try those of the process, and Offline only those that need no key service.
	Keys, Offline bool
	// SkipMAC is for objects that have been through Kustomize.
	SkipMAC bool
}

// Decrypt is the package's Decrypt, but it does not fail for want of a key.
func (p Preview) Decrypt(ctx context.Context, name string, data []byte) ([]byte, redact.Secrets, error) {
	text, _ := document.Decode(data) // What is not text is not encrypted.
	if !bytes.Contains(text, []byte(object.Ciphertext)) {
		return data, nil, nil
	}
	if p.Keys {
		plain, secrets, err := decrypter{keys: p.keyService(), checkMAC: !p.SkipMAC}.decrypt(ctx, name, data)
		if err == nil || errors.Is(err, errDamaged) {
			return plain, secrets, err
		}
	}
	kind := ""
	if doc, bad := document.First(text); bad == nil {
		kind = document.Scalar(doc.Root, "kind")
	}
	if kind == "SopsSecret" {
		return data, nil, nil // Its operator decrypts it in the cluster.
	}
	plain, _, err := decrypter{standIn: placeholders{inSecret: kind == object.Secret.Kind}}.decrypt(ctx, name, data)
	return plain, nil, err
}

func (p Preview) keyService() keyservice.KeyServiceServer {
	if p.Offline {
		return localKeys{}
	}
	return guardedKeys{}
}

// localKeys asks no key service.
type localKeys struct{ keyservice.Server }

func (l localKeys) Decrypt(ctx context.Context, request *keyservice.DecryptRequest) (*keyservice.DecryptResponse, error) {
	if key := request.GetKey(); key.GetAgeKey() == nil && key.GetPgpKey() == nil {
		return nil, errors.New("--offline is set")
	}
	return l.Server.Decrypt(ctx, request)
}

// placeholders is a cipher that needs no key. What it gives changes when the ciphertext does, so a diff shows an edit.
type placeholders struct {
	aes.Cipher
	inSecret bool
}

func (p placeholders) Decrypt(ciphertext string, _ []byte, at string) (any, error) {
	placeholder := object.Placeholder(ciphertext)
	switch {
	case !strings.HasPrefix(ciphertext, object.Ciphertext):
		return ciphertext, nil
	case strings.HasSuffix(ciphertext, ",type:comment]"):
		return sops.Comment{}, nil
	case p.inSecret && strings.HasPrefix(at, "data:"):
		return base64.StdEncoding.EncodeToString([]byte(placeholder)), nil
	}
	return placeholder, nil
}
