package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/access"
)

// KeyReader gets the API key of the source that a daemon says it serves.
type KeyReader func(context.Context, object.Owner) (string, error)

// UseKeys has the client read the API key, and send it, if a daemon on localhost asks for it.
func (c *Client) UseKeys(read KeyReader) {
	c.http = &http.Client{Transport: &keyTransport{read: read, next: c.transport}}
}

// keyError is why the key that a daemon asked for cannot be read.
type keyError struct{ error }

func (e keyError) Unwrap() error { return e.error }

// keyTransport repeats a request with the API key if it was refused for want of that.
type keyTransport struct {
	read KeyReader
	next http.RoundTripper
	key  atomic.Pointer[string]
}

func (t *keyTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !access.IsLocalhost(request.URL.Host) {
		return t.next.RoundTrip(request)
	}
	var body []byte
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		body, err = io.ReadAll(io.LimitReader(request.Body, maxBody+1))
		if err != nil {
			return nil, err
		}
	}
	key, hasToken := t.key.Load(), request.Header.Get("Authorization") != ""
	if hasToken { // a token goes first, since the history then names its user
		key = nil
	}
	response, err := t.send(request, body, key)
	if err != nil {
		return nil, err
	}
	owner, asked := keyWanted(response)
	if !asked {
		return response, nil
	}
	fresh, err := t.read(request.Context(), owner)
	if err != nil && hasToken {
		return response, nil // The caller relied on the token, so needs to know why that was refused.
	}
	_ = response.Body.Close() // it is only the refusal
	if err != nil {
		return nil, keyError{err}
	}
	t.key.Store(&fresh)
	return t.send(request, body, &fresh)
}

func (t *keyTransport) send(request *http.Request, body []byte, key *string) (*http.Response, error) {
	request = request.Clone(request.Context())
	if len(body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(body))
	} else {
		request.Body = http.NoBody
	}
	if key != nil {
		request.Header.Set("Authorization", "Bearer "+*key)
	}
	return t.next.RoundTrip(request)
}

// keyWanted gives the source whose key would turn a refusal into an answer.
func keyWanted(response *http.Response) (object.Owner, bool) {
	namespace, name, _ := strings.Cut(response.Header.Get(access.KeyHeader), "/")
	refused := response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden
	valid := object.CheckName(namespace) == nil && object.CheckName(name) == nil
	return object.Owner{Namespace: namespace, Name: name}, refused && valid
}

// NeedsKey reports whether the daemon is on localhost, and asks for the API key.
func (c *Client) NeedsKey(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, quick)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base.JoinPath(prefix).String(), nil)
	if err != nil || !access.IsLocalhost(c.base.Host) {
		return false
	}
	response, err := (&http.Client{Transport: c.transport}).Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, asked := keyWanted(response)
	return asked
}

// Proxy passes a browser's requests on to the daemon, with the key if one is needed, so that the browser never holds it.
// The daemon gets the browser's own Host and Origin, and so refuses other sites as it always does.
func (c *Client) Proxy() http.Handler {
	return &httputil.ReverseProxy{
		Transport: leaderTransport{c},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(c.base)
			r.Out.Host = r.In.Host
		},
		ErrorLog: log.New(io.Discard, "", 0), // the page tells of a connection that is lost
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if _, noKey := errors.AsType[keyError](err); noKey {
				problem := app.Problem(err)
				writeJSON(w, http.StatusUnauthorized, Failure{problem.Message, problem.Hint})
				return
			}
			w.WriteHeader(http.StatusBadGateway)
		},
	}
}
