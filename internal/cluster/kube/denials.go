package kube

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

var (
	secretPath = regexp.MustCompile(`/api/v1/namespaces/[^/]+/secrets(/[^/]+)?$`)
	// admissionLead is the server's own text, up to where a webhook's or a policy's begins.
	admissionLead = regexp.MustCompile(`(?s)^.*?(?:` + denialWords + `|failed calling webhook "[^"]*"):`)
)

// denialMasker takes the values of a Secret out of an admission check's refusal to write it. The check is shown the live
// object and may quote it, while the caller may never have read it.
// As a transport it covers Helm too, which stores its errors.
type denialMasker struct{ next http.RoundTripper }

func (m denialMasker) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := m.next.RoundTrip(request)
	if err != nil || response.StatusCode < http.StatusBadRequest || request.Method == http.MethodGet ||
		!secretPath.MatchString(request.URL.Path) {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && admissionLead.MatchString(status.Message) {
		maskDenial(&status, m.maskFor(request))
		body, _ = json.Marshal(status) // it was JSON a moment ago
	}
	masked := *response
	masked.Body, masked.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return &masked, nil
}

// maskDenial keeps the server's own words, by which errors are told apart.
func maskDenial(status *metav1.Status, mask func(string) string) {
	maskAfterLead := func(text string) string {
		lead := admissionLead.FindString(text)
		return lead + mask(text[len(lead):])
	}
	status.Message = maskAfterLead(status.Message)
	if status.Details == nil {
		return
	}
	for i, cause := range status.Details.Causes {
		status.Details.Causes[i].Message = maskAfterLead(cause.Message)
	}
}

// maskFor reads the Secret that a write was for. If that fails, no part of the reason is safe to show.
func (m denialMasker) maskFor(write *http.Request) func(string) string {
	withhold := func(string) string {
		return " the reason is not shown, since it may quote the Secret, which cannot be read"
	}
	sent := sentValues(write)
	if write.Method == http.MethodPost {
		return sent.Redact
	}
	read := write.Clone(write.Context())
	read.Method, read.URL.RawQuery = http.MethodGet, ""
	read.Body, read.GetBody, read.ContentLength = nil, nil, 0
	read.Header.Set("Accept", jsonType)
	response, err := m.next.RoundTrip(read)
	if err != nil {
		return withhold
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return sent.Redact
	}
	var live object.Fields
	if response.StatusCode != http.StatusOK || json.NewDecoder(response.Body).Decode(&live) != nil {
		return withhold
	}
	return append(sent, object.HeldSecretValues(live)...).Redact
}

// sentValues finds none in a request whose body is no JSON object.
func sentValues(write *http.Request) redact.Secrets {
	if write.GetBody == nil {
		return nil
	}
	var secret object.Fields
	if body, err := write.GetBody(); err == nil {
		_ = json.NewDecoder(body).Decode(&secret)
	}
	return object.SecretValues(secret)
}
