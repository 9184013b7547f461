package notification

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	notificationv1beta3 "github.com/fluxcd/notification-controller/api/v1beta3"
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/expression"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/server/notify"
)

// providerType says how events are sent to one type of Provider. It has either a host or a post.
type providerType struct {
	// host is set for a git host, which gets commit statuses.
	host notify.Host
	post func(context.Context, message) error
	// takesAll is set if it also gets the events that are meant for commit statuses.
	takesAll bool
	// expires is set if an alert lasts only for as long as it is sent again, as in Alertmanager.
	expires bool
}

var providerTypes = map[string]providerType{
	notificationv1beta3.GenericProvider:      {post: postGeneric, takesAll: true},
	notificationv1beta3.GenericHMACProvider:  {post: postGeneric, takesAll: true},
	notificationv1beta3.SlackProvider:        {post: postSlack},
	notificationv1beta3.DiscordProvider:      {post: postDiscord},
	notificationv1beta3.MSTeamsProvider:      {post: postTeams},
	notificationv1beta3.AlertManagerProvider: {post: postAlertmanager, expires: true},
	notificationv1beta3.GitHubProvider:       {host: notify.GitHub},
	notificationv1beta3.GitLabProvider:       {host: notify.GitLab},
	notificationv1beta3.GiteaProvider:        {host: notify.Gitea},
}

// takes reports whether an event is of use to it.
func (t providerType) takes(e event) bool {
	forStatus := e.fromController("commit_status") == "update"
	switch {
	case e.refresh:
		return t.expires
	case t.host != "":
		namesCommit := e.Metadata[annotationPrefix+commitKey] != ""
		return forStatus || e.Reason == toolkit.WaitingReason || e.Severity == toolkit.SeverityError || namesCommit
	}
	return t.takesAll || !forStatus
}

// keepsState reports whether it shows the latest state. To drop a repeat could leave that wrong, as when an app fails,
// recovers, and fails again.
func (t providerType) keepsState() bool { return t.host != "" || t.expires }

// refuseProvider is nil unless it needs what weir does not implement.
func refuseProvider(p *provider) *toolkit.Failure {
	if _, known := providerTypes[p.Spec.Type]; !known {
		return toolkit.Unsupported("Providers of the type " + p.Spec.Type)
	}
	if p.Spec.ServiceAccountName != "" {
		return toolkit.Unsupported("spec.serviceAccountName")
	}
	return p.Refusal()
}

func checkProvider(p *provider) *toolkit.Failure {
	if refusal := refuseProvider(p); refusal != nil || p.Spec.CommitStatusExpr == "" {
		return refusal
	}
	if _, err := expression.Parse(p.Spec.CommitStatusExpr); err != nil {
		return toolkit.Stall(meta.InvalidCELExpressionReason, fmt.Errorf("spec.commitStatusExpr: %w", err))
	}
	return nil
}

// message is an event on its way from one Alert to its Provider.
type message struct {
	toolkit.Notification
	route
	connection
}

// connection is what a Provider's spec and Secrets say of its server.
type connection struct {
	address string
	secret  map[string][]byte
	proxy   *url.URL
	client  notify.Client
}

// text gives a value of the Secret, less the line break that a file often ends with.
func (c connection) text(key string) string { return strings.TrimSpace(string(c.secret[key])) }

// deliver sends one event, and reports whether it tried to. It runs on the goroutine of the Provider's outbox, since a
// tenant's patterns and expressions may be slow too. It reads the Provider and its Secrets for each try, so that a fix
// also helps the messages that wait.
func (as *alerts) deliver(ctx context.Context, box *outbox, a *alert, e event) (bool, error) {
	p, exists := as.providers.Get(providerOf(a))
	latest, alertExists := as.informer.Get(a.ID())
	if !exists || !as.canSend(p) || !alertExists || latest.Spec.Suspend {
		return false, nil
	}
	// checkAlert reports a malformed pattern.
	if wanted, _ := wantsMessage(a.Spec, e.Message); !wanted {
		return false, nil
	}
	c, transport, err := as.connect(ctx, p)
	if err != nil {
		return true, err
	}
	defer transport.CloseIdleConnections()

	m := message{e.forAlert(a.Spec), route{a, p}, c}
	kind := providerTypes[p.Spec.Type]
	if kind.host != "" {
		return as.setStatus(ctx, box, kind.host, m)
	}
	if !notify.IsURL(c.address) {
		return true, errors.New("its address is not an https:// or http:// URL")
	}
	return true, kind.post(ctx, m)
}

func (as *alerts) connect(ctx context.Context, p *provider) (c connection, transport *http.Transport, err error) {
	c.secret, err = as.logins.Secret(ctx, &p.Head, p.Spec.SecretRef)
	if err != nil {
		return c, nil, err
	}
	c.address = cmp.Or(c.text("address"), p.Spec.Address)
	c.proxy, err = as.proxyOf(ctx, p, c.text("proxy"))
	if err != nil {
		return c, nil, err
	}
	certificates, err := as.logins.Secret(ctx, &p.Head, p.Spec.CertSecretRef)
	if err != nil {
		return c, nil, err
	}
	c.secret = withCertificates(c.secret, certificates)
	transport, err = as.logins.Transport(c.secret, c.proxy)
	timeout := (&notificationv1beta3.Provider{Spec: p.Spec}).GetTimeout()
	c.client = notify.Client{UserAgent: as.env.UserAgent, Transport: transport, Timeout: timeout}
	return c, transport, err
}

// withCertificates has those of certSecretRef take the place of any that the Provider's own Secret has.
func withCertificates(secret, certificates map[string][]byte) map[string][]byte {
	if certificates == nil {
		return secret
	}
	merged := map[string][]byte{}
	maps.Copy(merged, secret)
	for key, older := range map[string]string{"ca.crt": "caFile", "tls.crt": "certFile", "tls.key": "keyFile"} {
		delete(merged, older)
		merged[key] = certificates[key]
		if len(merged[key]) == 0 {
			merged[key] = certificates[older]
		}
	}
	return merged
}

// proxyOf returns the Provider's proxy, or nil if it has none. spec.proxySecretRef overrules the older fields.
func (as *alerts) proxyOf(ctx context.Context, p *provider, inSecret string) (*url.URL, error) {
	older := cmp.Or(inSecret, p.Spec.Proxy)
	if p.Spec.ProxySecretRef != nil || older == "" {
		return as.logins.Proxy(ctx, &p.Head, p.Spec.ProxySecretRef)
	}
	proxy, err := url.Parse(older)
	if err != nil || proxy.Host == "" {
		return nil, errors.New("its proxy is not like http://host:port")
	}
	return proxy, nil
}

// withoutSecrets is for an error that does not come from a notify.Client, and so may quote the Secret.
func (c connection) withoutSecrets(err error) error {
	return errors.New(redact.Secrets{c.address, c.text("token"), c.text("password")}.Redact(err.Error()))
}
