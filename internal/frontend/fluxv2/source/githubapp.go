package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weir-gitops/weir/internal/object"
)

// The keys of a GitHub App's Secret.
const (
	appID           = "githubAppID"
	appKey          = "githubAppPrivateKey"
	appInstallation = "githubAppInstallationID"
	appOwner        = "githubAppInstallationOwner"
	appBaseURL      = "githubAppBaseURL"
)

// appTokens keeps the token of each GitHub App until it is about to expire. The zero value is ready to use.
type appTokens struct {
	mu sync.Mutex
	// tokens are keyed by a digest of the whole Secret, so a cached token goes only to a holder of the private key.
	tokens map[string]appToken
}

type appToken struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires_at"`
}

func (t *appTokens) get(ctx context.Context, secret map[string][]byte, proxy *url.URL) (string, error) {
	const margin = 5 * time.Minute
	key := object.Digest(fmt.Append(nil, secret))
	t.mu.Lock()
	maps.DeleteFunc(t.tokens, func(_ string, old appToken) bool { return time.Until(old.Expires) < margin })
	token, found := t.tokens[key]
	t.mu.Unlock()
	if found {
		return token.Token, nil
	}

	token, err := newAppToken(ctx, secret, proxy)
	if err != nil {
		return "", fmt.Errorf("cannot get a token for the GitHub App: %w", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tokens == nil {
		t.tokens = map[string]appToken{}
	}
	t.tokens[key] = token
	return token.Token, nil
}

func newAppToken(ctx context.Context, secret map[string][]byte, proxy *url.URL) (token appToken, err error) {
	text := func(key string) string { return strings.TrimSpace(string(secret[key])) }
	installation, owner := text(appInstallation), text(appOwner)
	if text(appID) == "" || (installation == "") == (owner == "") {
		return token, fmt.Errorf("its Secret needs %s, and one of %s and %s", appID, appInstallation, appOwner)
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM(secret[appKey])
	if err != nil {
		return token, errors.New(appKey + " is not an RSA key in PEM")
	}
	transport, err := certificates(secret).transport(proxy)
	if err != nil {
		return token, err
	}
	defer transport.CloseIdleConnections()

	api := appAPI{
		base:   cmp.Or(text(appBaseURL), "https://api.github.com"),
		client: &http.Client{Transport: transport, Timeout: defaultTimeout},
	}
	// GitHub takes at most ten minutes, and advises a start in the past, for clocks that differ.
	api.assertion, err = jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    text(appID),
		IssuedAt:  jwt.NewNumericDate(time.Now().Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(time.Now().Add(5 * time.Minute)),
	}).SignedString(key)
	if err == nil && owner != "" {
		installation, err = api.findInstallation(ctx, owner)
	}
	if err != nil {
		return token, err
	}
	return askGitHub[appToken](ctx, api, http.MethodPost, "app", "installations", url.PathEscape(installation), "access_tokens")
}

// appAPI is GitHub's API, as one app.
type appAPI struct {
	base, assertion string
	client          *http.Client
}

// findInstallation looks the owner up as an organisation, and then as a user.
func (api appAPI) findInstallation(ctx context.Context, owner string) (string, error) {
	type installation struct{ ID int64 }
	found, err := askGitHub[installation](ctx, api, http.MethodGet, "orgs", url.PathEscape(owner), "installation")
	if err != nil {
		found, err = askGitHub[installation](ctx, api, http.MethodGet, "users", url.PathEscape(owner), "installation")
	}
	return strconv.FormatInt(found.ID, 10), err
}

func askGitHub[T any](ctx context.Context, api appAPI, method string, steps ...string) (answer T, err error) {
	const maxAnswer = 1 << 20
	address, err := url.JoinPath(api.base, steps...)
	if err != nil {
		return answer, errors.New(appBaseURL + " is not a URL")
	}
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return answer, err
	}
	request.Header.Set("Authorization", "Bearer "+api.assertion)
	request.Header.Set("Accept", "application/vnd.github+json")
	response, err := api.client.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return answer, fmt.Errorf("%s answered %s for %s", request.URL.Host, response.Status, request.URL.Path)
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer) != nil {
		return answer, fmt.Errorf("%s does not answer as GitHub's API does", request.URL.Host)
	}
	return answer, nil
}
