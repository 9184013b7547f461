package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	core "k8s.io/api/core/v1"

	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/redact"
)

// Access is what an object's spec says of how to reach a registry.
type Access struct {
	From                        *toolkit.Head
	Secret, Certificates, Proxy *meta.LocalObjectReference
	// Account is a service account with pull Secrets. Provider is the name of a cloud, "generic" or empty.
	Account, Provider string
	// MatchesManifest reports whether a manifest has the object's spec, which is the test for lending it weir's cloud identity.
	MatchesManifest func(manifest []byte) bool
}

func (a Access) usesCloud() bool {
	return cmp.Or(a.Provider, sourcev1.GenericOCIProvider) != sourcev1.GenericOCIProvider
}

// Check refuses what weir does not implement.
func (a Access) Check() *toolkit.Failure {
	if a.usesCloud() && a.Account != "" {
		return toolkit.Unsupported("the cloud identity of spec.serviceAccountName; give a login in spec.secretRef")
	}
	return nil
}

// WithRegistry logs in to a registry, and calls work with options that make no retries. The error is a toolkit.Failure,
// with the login masked, since a registry's answer may quote it.
func (s *Sources) WithRegistry(ctx context.Context, a Access, repo name.Repository, work func([]remote.Option) error) error {
	login, errLogin := s.RegistryLogin(ctx, a, repo)
	connections, errTransport := s.Transport(ctx, a)
	if err := cmp.Or(errLogin, errTransport); err != nil {
		return toolkit.Fail(sourcev1.AuthenticationFailedReason, err)
	}
	defer connections.CloseIdleConnections()

	auth := authn.Anonymous
	if login != (authn.AuthConfig{}) {
		auth = authn.FromConfig(login)
	}
	options := []remote.Option{
		remote.WithContext(ctx), remote.WithAuth(auth), remote.WithTransport(connections), remote.WithUserAgent(s.env.UserAgent),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}),
	}
	puller, err := remote.NewPuller(options...)
	if err == nil {
		err = work(append(options, remote.Reuse(puller)))
	}
	if err == nil {
		return nil
	}

	failure := toolkit.Fail(sourcev1.OCIPullFailedReason, err)
	if failure.Reason == sourcev1.OCIPullFailedReason && isRefusal(err) {
		failure.Reason = sourcev1.AuthenticationFailedReason
	}
	secrets := redact.Secrets{login.Password, login.Auth, login.IdentityToken, login.RegistryToken}
	failure.Err = errors.New(secrets.Redact(err.Error()))
	return failure
}

func isRefusal(err error) bool {
	answer, is := errors.AsType[*transport.Error](err)
	return is && (answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden)
}

// Transport returns one with the object's certificates and proxy. The caller should close its idle connections.
func (s *Sources) Transport(ctx context.Context, a Access) (*http.Transport, error) {
	data, err := s.secret(ctx, a.From, a.Certificates)
	if err != nil {
		return nil, err
	}
	proxy, err := s.proxy(ctx, a.From, a.Proxy)
	if err != nil {
		return nil, err
	}
	return certificates(data).transport(proxy)
}

// RegistryLogin returns the login from the object's own Secrets, or else from the process's cloud identity, if the
// object may use that.
func (s *Sources) RegistryLogin(ctx context.Context, a Access, repo name.Repository) (authn.AuthConfig, error) {
	keys, err := s.keyring(ctx, a, repo)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	if login, found := keys.Login(repo); found || !a.usesCloud() {
		return login, nil
	}
	if !s.MayUseOwnIdentity(ctx, a.From, a.MatchesManifest) {
		return authn.AuthConfig{}, fmt.Errorf(
			"spec.provider: %s would use weir's own cloud identity, %s; or give a login in spec.secretRef",
			a.Provider, s.env.NotLent(a.From.Namespace))
	}
	return s.clouds.CloudLogin(ctx, repo.RegistryStr())
}

func (s *Sources) keyring(ctx context.Context, a Access, repo name.Repository) (keys registry.Keyring, err error) {
	var names []string
	if a.Secret != nil {
		names = append(names, a.Secret.Name)
	}
	if a.Account != "" {
		account, err := toolkit.Read[core.ServiceAccount](ctx, s.env.References, a.From, kube.ServiceAccounts, a.Account)
		if err != nil {
			return keys, err
		}
		for _, secret := range account.ImagePullSecrets {
			names = append(names, secret.Name)
		}
	}

	for _, secret := range names {
		data, err := s.env.References.Secret(ctx, a.From, secret)
		switch {
		case err != nil:
			return keys, err
		case data[core.DockerConfigKey] != nil:
			keys.Add("Secret "+secret, data[core.DockerConfigKey], true)
		case data[core.DockerConfigJsonKey] == nil && data["password"] != nil:
			user, password := basicLogin(data)
			keys.AddPassword("Secret "+secret, repo.RegistryStr(), user, password)
		default:
			keys.Add("Secret "+secret, data[core.DockerConfigJsonKey], false)
		}
	}
	if len(keys.Faults) > 0 {
		return keys, errors.New(keys.Faults[0])
	}
	return keys, nil
}

// basicLogin drops the line end that a Secret made from a file has.
func basicLogin(data map[string][]byte) (user, password string) {
	return strings.TrimSpace(string(data["username"])), strings.TrimRight(string(data["password"]), "\r\n")
}
