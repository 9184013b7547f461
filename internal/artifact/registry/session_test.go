package registry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/weir-gitops/weir/internal/artifact/image"
)

// withTokens puts a registry behind a token service. Once expire is called, the registry answers the tokens
// that were given out so far with a status code and no challenge, as ECR Public does with 400.
func withTokens(t *testing.T, code int) (f *fixture, expire func()) {
	f = newFixture(t, "1", "2")
	var epoch atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("/token", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"token":"token-%d"}`, epoch.Load())
	})
	mux.HandleFunc("/v2/", func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("Authorization") {
		case "":
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://registry.example.com/token",service="registry"`)
			w.WriteHeader(http.StatusUnauthorized)
		case fmt.Sprint("Bearer token-", epoch.Load()):
			f.Gated.ServeHTTP(w, r)
		default:
			http.Error(w, `{"errors":[{"code":"DENIED","message":"The token has expired."}]}`, code)
		}
	})
	f.behind("registry.example.com", httptest.NewTLSServer(mux))
	return f, func() { epoch.Add(1) }
}

func TestTokenThatExpiresWithA400IsRenewedAtOnce(t *testing.T) {
	f, expire := withTokens(t, http.StatusBadRequest)
	f.chooses("semver:*", "1", "2")
	expire()
	f.chooses("semver:*", "1", "2")
}

func TestSessionIsDroppedAfterAnyFailure(t *testing.T) {
	f, expire := withTokens(t, http.StatusPreconditionFailed)
	f.chooses("semver:*", "1", "2")
	expire()
	f.fails("semver:*", "1", "412")
	_, err := f.client.Tags(t.Context(), image.Split(f.host+"/app"), f.keys)
	check(t, err)
}
