package source

import (
	"context"
	"net/http"
	"net/url"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

// Logins reads proxies, certificates and GitHub Apps for the kinds that are not sources but name the same Secrets.
type Logins struct{ sources *Sources }

// NewLogins returns Logins that read Secrets through the environment's cache.
func NewLogins(env *toolkit.Env) Logins { return Logins{&Sources{env: env}} }

// Secret returns the data of a Secret, or nil if the reference is nil.
func (l Logins) Secret(ctx context.Context, from *toolkit.Head, ref *meta.LocalObjectReference) (map[string][]byte, error) {
	return l.sources.secret(ctx, from, ref)
}

// Proxy returns the proxy's URL that a Secret has, or nil if the reference is nil.
func (l Logins) Proxy(ctx context.Context, from *toolkit.Head, ref *meta.LocalObjectReference) (*url.URL, error) {
	return l.sources.proxy(ctx, from, ref)
}

// Transport uses the CA and the client's key that a Secret has. The caller should close its idle connections.
func (Logins) Transport(secret map[string][]byte, proxy *url.URL) (*http.Transport, error) {
	return certificates(secret).transport(proxy)
}

// AppToken returns an installation token, or "" if the Secret is not that of a GitHub App.
func (l Logins) AppToken(ctx context.Context, secret map[string][]byte, proxy *url.URL) (string, error) {
	if secret[appID] == nil {
		return "", nil
	}
	return l.sources.tokens.get(ctx, secret, proxy)
}
