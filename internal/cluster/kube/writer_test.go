package kube

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// answering is an API server that answers each request with the body that a function gives.
type answering func(*http.Request) string

func (answer answering) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(answer(request)))}, nil
}

func clientWith(transport http.RoundTripper) *Client {
	client := &Client{connection: &connection{server: &url.URL{}}, http: &http.Client{Transport: transport}}
	client.connection.own = client
	return client
}

// A condition may quote a file that fails to parse, with whatever characters that has.
func TestAnAppliedStatusIsValidYAML(t *testing.T) {
	const message = "a\u007fb\u0085c\u009bd"
	var sent []byte
	client := clientWith(answering(func(request *http.Request) string {
		sent, _ = io.ReadAll(request.Body)
		return "{}"
	}))
	status, err := json.Marshal(map[string]string{"message": message})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := (Writer{Client: client}).ApplyStatus(t.Context(), HelmReleases.At("shop", "web"), "1", status); err != nil {
		t.Fatal(err)
	}
	var got struct{ Status struct{ Message string } }
	if err := yaml.Unmarshal(sent, &got); err != nil || got.Status.Message != message {
		t.Errorf("the server would read %q, with error %v", got.Status.Message, err)
	}
}
