// Package access decides who may use the daemon's API.
package access

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Mode is a value of --api-auth.
type Mode string

// The modes.
const (
	// Auto trusts local callers, as through a port-forward, which Kubernetes has authorised. Others need a token.
	Auto Mode = "auto"
	// Token trusts nobody for being local.
	Token Mode = "token"
	// Local is for a daemon that may not review tokens.
	Local Mode = "local"
	// None lets anyone in.
	None Mode = "none"
)

// Verb is what RBAC must grant a token on Sources or on Apps.
type Verb string

// The verbs.
const (
	Read    Verb = "get"
	Write   Verb = "update"
	Approve Verb = "approve"
)

// roles name the Role of an install that has each.
var roles = map[Verb]string{Read: "viewer", Write: "operator", Approve: "approver"}

// These resources exist only in RBAC. A right to a source is one to the whole daemon. An app has the namespace and the
// name of its Kustomization.
var (
	Sources = kube.Resource{GroupKind: object.GroupKind{Group: "weir.dev"}, Plural: "sources"}
	Apps    = kube.Resource{GroupKind: object.GroupKind{Group: "weir.dev"}, Plural: "apps"}
)

// UserHeader is where a caller with no token may say who it is.
const UserHeader = "Weir-User"

// Refusal is the error for a caller who is not let in, with the status code to answer with.
type Refusal struct {
	Code int
	object.HintedError
	// Team is set if the cluster knows the caller, who may then have a right to some apps.
	Team *Team
}

func (r *Refusal) Unwrap() error { return &r.HintedError }

func refuse(code int, hint, format string, args ...any) error {
	return &Refusal{Code: code, HintedError: object.HintedError{Err: fmt.Errorf(format, args...), Hint: hint}}
}

// Gate admits or refuses each request to the API. It is safe for concurrent use.
type Gate struct {
	mode     Mode
	source   object.Owner
	loopback *loopback
	reviewer *reviewer
	// needsTLS refuses callers who are not local, and would send their tokens in the clear.
	needsTLS bool
}

// NewGate guards the API of a source.
func NewGate(mode Mode, client *kube.Client, source object.Owner) *Gate {
	return &Gate{
		mode: mode, source: source, loopback: &loopback{client: client, source: source}, reviewer: newReviewer(client),
	}
}

// InPod tells the gate that the daemon runs in a pod, whose loopback others may share. It must come before any other call.
func (g *Gate) InPod(name string) { g.loopback.pod = name }

// RequireTLS is for a daemon that serves it. It must come before any request.
func (g *Gate) RequireTLS() { g.needsTLS = true }

// Prepare returns the reason that local callers need the API key, if they do. Calling it at the start keeps
// them working through a later outage of the API server.
func (g *Gate) Prepare(ctx context.Context) string {
	if !g.trustsLocal() {
		return ""
	}
	return g.loopback.get(ctx).reason
}

func (g *Gate) trustsLocal() bool { return g.mode == Auto || g.mode == Local }

func (g *Gate) reviewsTokens() bool { return g.mode == Auto || g.mode == Token }

// Admit gives the request with its caller in its context, or a Refusal.
func (g *Gate) Admit(r *http.Request, verb Verb) (*http.Request, error) {
	if g.needsTLS && r.TLS == nil && !isLocal(r) {
		return nil, refuse(http.StatusForbidden, "Use https://, and the port of --listen-tls.",
			"the API is served only over TLS")
	}
	caller := status.Caller{Name: claimedName(r)}
	var refusal error
	// Whoever operates a daemon in a pod may forward a port to it, so that cannot be the right to approve.
	if verb == Approve && g.reviewsTokens() && g.loopback.pod != "" {
		const hint = "Give a Kubernetes token in $WEIR_TOKEN, " +
			"whose user is bound to the Role weir.approver, or that of weir-NAME."
		refusal = refuse(http.StatusUnauthorized, hint, "an approval needs a bearer token")
	} else {
		refusal = g.checkUnreviewed(r)
	}
	if token := KubernetesToken(r); token != "" && g.reviewsTokens() {
		user, err := g.review(r.Context(), token, verb)
		if err == nil {
			caller, refusal = status.Caller{Name: user, Verified: true}, nil
		} else if refusal != nil || verb == Approve { // Otherwise the caller needs no token, so a bad one does no harm.
			refusal = err
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	return r.WithContext(status.WithCaller(r.Context(), caller)), nil
}

// Trusts reports whether a request would be let in with no Kubernetes token.
func (g *Gate) Trusts(r *http.Request) bool { return g.checkUnreviewed(r) == nil }

// checkUnreviewed gives the Refusal of a request that has no Kubernetes token, or nil if it needs none.
func (g *Gate) checkUnreviewed(r *http.Request) error {
	switch {
	case g.mode == None:
		return nil
	case g.trustsLocal() && isLocal(r):
		return g.checkKey(r)
	case g.mode == Local:
		const hint = "Leave out --url, and the command forwards a port."
		return refuse(http.StatusForbidden, hint,
			"the API answers only callers on the daemon's own machine, at 127.0.0.1 or ::1")
	}
	const hint = "Give a Kubernetes token: in $WEIR_TOKEN, to fluxctl with --token and --url, " +
		"or to the web page by signing in."
	return refuse(http.StatusUnauthorized, hint, "the API needs a bearer token")
}

// checkKey lets a local caller in, if nobody else can be local or it has the API key.
func (g *Gate) checkKey(r *http.Request) error {
	shared := g.loopback.get(r.Context())
	switch {
	case shared.reason == "":
		return nil
	case shared.key == "":
		return refuse(http.StatusServiceUnavailable, "",
			"a local caller needs the API key, since %s; and the daemon cannot get that key: %v",
			shared.reason, shared.keyErr)
	case subtle.ConstantTimeCompare([]byte(tokenOf(r)), []byte(shared.key)) == 1:
		return nil
	}
	// Given a token and no URL, fluxctl would send the token to Weave Cloud.
	hint := fmt.Sprintf("weir's commands read it from %s. For fluxctl, run kubectl port-forward, and give both "+
		"--url http://127.0.0.1:PORT/api/flux and --token with that Secret's field %q.", KeySecret(g.source).ID(), keyField)
	return refuse(http.StatusUnauthorized, hint, "a local caller needs the API key, since %s", shared.reason)
}

// Challenge adds KeyHeader to the answers that a local caller gets for want of the API key.
func (g *Gate) Challenge(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.trustsLocal() && isLocal(r) && !g.Trusts(r) {
			w.Header().Set(KeyHeader, g.source.String())
		}
		next.ServeHTTP(w, r)
	})
}

// claimedName is who the caller says they are, on one line. Nothing vouches for it.
func claimedName(r *http.Request) string {
	const most = 200
	name, _ := url.QueryUnescape(r.Header.Get(UserHeader)) // a malformed one is none
	return strings.Join(strings.Fields(strings.ToValidUTF8(name[:min(len(name), most)], "")), " ")
}

// tokenOf also takes fluxctl's own scheme.
func tokenOf(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if scheme == "Scope-Probe" {
		return strings.TrimPrefix(token, "token=")
	}
	if strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// KubernetesToken is the request's bearer token, unless it has none or that is the API key.
func KubernetesToken(r *http.Request) string {
	if token := tokenOf(r); !isKey(token) {
		return token
	}
	return ""
}

// review names the user of a token, if they have a right to the whole daemon. A user who lacks it is in the Refusal.
func (g *Gate) review(ctx context.Context, token string, verb Verb) (string, error) {
	user, err := g.reviewer.authenticate(ctx, token)
	if err != nil {
		return "", err
	}
	allowed, err := g.reviewer.authorise(ctx, user, verb, Sources.At(g.source.Namespace, g.source.Name))
	if err != nil || allowed {
		return user.Username, err
	}
	return "", &Refusal{
		Code: http.StatusForbidden, Team: &Team{reviewer: g.reviewer, user: user},
		HintedError: object.HintedError{
			Err: fmt.Errorf("%s may not %s sources.weir.dev %q in namespace %s",
				user.Username, verb, g.source.Name, g.source.Namespace),
			Hint: "Bind it to the Role weir." + roles[verb] + ", or that of weir-NAME. " + rememberedHint,
		},
	}
}
