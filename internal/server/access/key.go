package access

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// Where others share its loopback, a daemon asks local callers for the API key: a random token in a Secret beside its
// state. To have read it proves a right that Kubernetes has checked, and takes no token review, which a namespaced
// install may not make.
const (
	// KeyHeader names, as NAMESPACE/NAME, the source whose API key a local caller needs.
	KeyHeader = "Weir-Key-Of"
	// keyPrefix tells the key from a Kubernetes token.
	keyPrefix = "weir-key-"
	keyField  = "token"
)

// KeySecret is where a source's API key is kept.
func KeySecret(source object.Owner) kube.Ref {
	return kube.Secrets.At(source.Namespace, source.StateName("api-key"))
}

// ReadKey gets a source's API key.
func ReadKey(ctx context.Context, client *kube.Client, source object.Owner) (string, error) {
	secret, err := client.Get(ctx, KeySecret(source))
	if err != nil {
		return "", err
	}
	key, err := base64.StdEncoding.DecodeString(secret.Fields().Text("data", keyField))
	if err != nil || !isKey(string(key)) {
		return "", fmt.Errorf("%s holds no API key, and must be deleted", KeySecret(source).ID())
	}
	return string(key), nil
}

func isKey(token string) bool { return strings.HasPrefix(token, keyPrefix) }

// ensureKey makes the key if no replica has.
func ensureKey(ctx context.Context, client *kube.Client, source object.Owner) (string, error) {
	key, err := ReadKey(ctx, client, source)
	if !apierrors.IsNotFound(err) {
		return key, err
	}
	key, ref := keyPrefix+rand.Text(), KeySecret(source)
	secret := object.Fields{"apiVersion": "v1", "kind": "Secret"}
	secret.Set(ref.Name, "metadata", "name")
	secret.Set(source.Name, "metadata", "labels", object.StateLabel)
	secret.Set(key, "stringData", keyField)
	_, err = kube.Writer{Client: client, Manager: source.Manager()}.Create(kube.WithoutLease(ctx), ref, secret)
	if apierrors.IsAlreadyExists(err) {
		return ReadKey(ctx, client, source)
	}
	if err != nil {
		return "", errors.New(kube.Explain(err, redact.Secrets{key}, true))
	}
	return key, nil
}
