package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

var httpClient = &http.Client{Timeout: patience}

// newRequest takes the header's names and values in turns.
func newRequest(t *testing.T, method, url, body string, header ...string) *http.Request {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	check(t, err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	return request
}

// exchange sends a request, and gives the status code and the body of its answer.
func exchange(t *testing.T, request *http.Request) (code int, body string) {
	t.Helper()
	response, err := httpClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(data)
}

// postJSON gives the status code of the answer. Header has names and values in turns.
func postJSON(t *testing.T, url, body string, header ...string) int {
	t.Helper()
	code, _ := exchange(t, newRequest(t, http.MethodPost, url, body, append(header, "Content-Type", "application/json")...))
	return code
}

// signature is that of a webhook's body, as GitHub writes it.
func signature(secret, body string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return fmt.Sprintf("sha256=%x", mac.Sum(nil))
}

func withHeader(name, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set(name, value) }
}
