package source

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

// login reads the Secrets of a GitRepository.
func (f *gitFetcher) login(ctx context.Context) (git.Login, error) {
	login, err := f.readLogin(ctx)
	if err != nil {
		return login, toolkit.Fail(sourcev1.AuthenticationFailedReason, err)
	}
	return login, nil
}

func (f *gitFetcher) readLogin(ctx context.Context) (git.Login, error) {
	data, err := f.sources.secret(ctx, &f.Head, f.Spec.SecretRef)
	if err != nil {
		return git.Login{}, err
	}
	proxy, err := f.sources.proxy(ctx, &f.Head, f.Spec.ProxySecretRef)
	if err != nil {
		return git.Login{}, err
	}
	login := git.Login{
		User: string(data["username"]), Password: string(data["password"]), BearerToken: string(data["bearerToken"]),
		Identity: data["identity"], KnownHosts: data["known_hosts"],
		CA: certificates(data).ca(), Certificate: data["tls.crt"], Key: data["tls.key"], Proxy: proxy,
	}

	switch isApp := f.Spec.Provider == sourcev1.GitProviderGitHub; {
	case isApp:
		login.User = "x-access-token"
		login.Password, err = f.sources.tokens.get(ctx, data, proxy)
	case data[appID] != nil:
		err = errors.New("its Secret has the key of a GitHub App, which needs spec.provider: github")
	}
	return login, err
}

// secret gives no data if no Secret is named.
func (s *Sources) secret(ctx context.Context, from *toolkit.Head, ref *meta.LocalObjectReference) (map[string][]byte, error) {
	if ref == nil {
		return nil, nil
	}
	return s.env.References.Secret(ctx, from, ref.Name)
}

// proxy gives nil if no Secret is named.
func (s *Sources) proxy(ctx context.Context, from *toolkit.Head, ref *meta.LocalObjectReference) (*url.URL, error) {
	data, err := s.secret(ctx, from, ref)
	if ref == nil || err != nil {
		return nil, err
	}
	address, err := url.Parse(strings.TrimSpace(string(data["address"])))
	if err != nil || address.Host == "" {
		return nil, fmt.Errorf("the address in Secret %s is not like http://host:port", ref.Name)
	}
	if user := string(data["username"]); user != "" {
		address.User = url.UserPassword(user, string(data["password"]))
	}
	return address, nil
}

// certificates are the data of a Secret with a CA, or a client's key, or both.
type certificates map[string][]byte

func (c certificates) ca() []byte {
	if len(c["ca.crt"]) > 0 {
		return c["ca.crt"]
	}
	return c["caFile"]
}

// transport trusts the CA besides the system's. The caller should close its idle connections.
func (c certificates) transport(proxy *url.URL) (*http.Transport, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(c.ca()) > 0 {
		var err error
		config.RootCAs, err = x509.SystemCertPool()
		if err != nil || !config.RootCAs.AppendCertsFromPEM(c.ca()) {
			return nil, errors.Join(errors.New("ca.crt has no certificate"), err)
		}
	}
	if len(c["tls.crt"])+len(c["tls.key"]) > 0 {
		pair, err := tls.X509KeyPair(c["tls.crt"], c["tls.key"])
		if err != nil {
			return nil, errors.New("tls.crt and tls.key are not a certificate and its key")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true}
	if proxy != nil {
		transport.Proxy = http.ProxyURL(proxy)
	}
	return transport, nil
}
