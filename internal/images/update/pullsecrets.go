package update

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

type pullSecret struct {
	data   []byte
	legacy bool
}

// keyring has the workload's pull secrets, and then those of its account.
func (s *scanner) keyring(ctx context.Context, of *subject) (keys registry.Keyring) {
	namespace := cmp.Or(of.Pulls.Namespace, of.item.ID.Namespace)
	account := kube.ServiceAccounts.At(namespace, cmp.Or(of.Pulls.Account, "default"))
	if namespace == "" || !s.runner.spec.Allows(account.ID()) {
		return keys
	}
	inherited, err := s.accounts.get(account.ID(), func() (names []string, err error) {
		fields, err := s.read(ctx, account)
		for _, secret := range fields.Maps("imagePullSecrets") {
			names = append(names, secret.Text("name"))
		}
		return names, err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		keys.Faults = append(keys.Faults, err.Error())
	}
	for _, name := range slices.Compact(slices.Concat(of.Pulls.Secrets, inherited)) {
		ref := kube.Secrets.At(namespace, name)
		secret, err := s.secrets.get(ref.ID(), func() (pullSecret, error) { return s.readSecret(ctx, ref) })
		if err != nil {
			keys.Faults = append(keys.Faults, err.Error())
			continue
		}
		keys.Add(ref.ID().String(), secret.data, secret.legacy)
	}
	return keys
}

func (s *scanner) read(ctx context.Context, ref kube.Ref) (object.Fields, error) {
	if ref.Name == "" || !kube.IsSegment(ref.Name) || !kube.IsSegment(ref.Namespace) {
		return nil, fmt.Errorf("%s is not a valid name", ref.ID())
	}
	live, err := s.runner.spec.Client.Get(ctx, ref)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", ref.ID(), err)
	}
	return live.Fields(), nil
}

func (s *scanner) readSecret(ctx context.Context, ref kube.Ref) (pullSecret, error) {
	fields, err := s.read(ctx, ref)
	if err != nil {
		return pullSecret{}, err
	}
	for _, key := range []string{".dockerconfigjson", ".dockercfg"} {
		if encoded := fields.Text("data", key); encoded != "" {
			data, err := base64.StdEncoding.DecodeString(encoded)
			return pullSecret{data, key == ".dockercfg"}, err
		}
	}
	return pullSecret{}, fmt.Errorf("%s has no .dockerconfigjson", ref.ID())
}
