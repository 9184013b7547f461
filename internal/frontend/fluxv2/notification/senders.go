package notification

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	notificationv1 "github.com/fluxcd/notification-controller/api/v1"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/webhook"
)

// sender is what one type of Receiver asks of a request.
type sender struct {
	// verify is nil if the path is the only secret.
	verify webhook.Verifier
	// eventHeader is empty if spec.events does not apply.
	eventHeader string
	// needsJSON is set if any other body is refused, and needs has the texts that it must have.
	needsJSON bool
	needs     []object.Path
}

var fromHub = webhook.SignedAsNamed("X-Hub-Signature-256", "X-Hub-Signature")

// senders lacks gcr and generic-oidc, whose tokens can be verified only with the keys of an outside service.
var senders = map[string]sender{
	notificationv1.GenericReceiver:     {},
	notificationv1.GenericHMACReceiver: {verify: webhook.SignedAsNamed("X-Signature")},
	notificationv1.GitHubReceiver:      {verify: fromHub, eventHeader: "X-GitHub-Event"},
	notificationv1.BitbucketReceiver:   {verify: fromHub, eventHeader: "X-Event-Key"},
	notificationv1.GitLabReceiver:      {verify: webhook.FromGitLab, eventHeader: "X-Gitlab-Event"},
	notificationv1.HarborReceiver:      {verify: webhook.Token("Authorization")},
	notificationv1.NexusReceiver:       {verify: webhook.FromNexus, needsJSON: true},
	notificationv1.DockerHubReceiver:   {needsJSON: true},
	notificationv1.QuayReceiver:        {needsJSON: true},
	notificationv1.ACRReceiver:         {needsJSON: true},
	notificationv1.CDEventsReceiver: {
		eventHeader: "Ce-Type", needsJSON: true,
		needs: []object.Path{{"context", "id"}, {"context", "source"}, {"context", "type"}, {"subject", "id"}},
	},
}

// check says why a request is refused. Its words are for the caller.
func (s sender) check(r *http.Request, body, token []byte, events []string) error {
	// A token that was saved with a line break is the same token, but a sender may have been given the break too.
	if !s.isGenuine(r, body, token) && !s.isGenuine(r, body, bytes.TrimSpace(token)) {
		return errors.New("the signature or token is missing, or does not match the Receiver's Secret")
	}
	event := r.Header.Get(s.eventHeader)
	listed := slices.ContainsFunc(events, func(wanted string) bool { return strings.EqualFold(wanted, event) })
	if s.eventHeader != "" && len(events) > 0 && !listed {
		return fmt.Errorf("the event %q is not among the Receiver's events", event)
	}
	if !s.needsJSON {
		return nil
	}
	payload, err := decodePayload(body)
	if err != nil {
		return err
	}
	for _, path := range s.needs {
		if payload.Text(path...) == "" {
			return errors.New("the body lacks " + strings.Join(path, "."))
		}
	}
	return nil
}

func (s sender) isGenuine(r *http.Request, body, token []byte) bool {
	if s.verify == nil {
		return true
	}
	genuine, err := s.verify(token, &http.Request{Header: r.Header, Body: io.NopCloser(bytes.NewReader(body))})
	return genuine && err == nil
}

// payloadOf is the variable req of a filter. It is empty unless the body is JSON, or a form with JSON as GitHub sends it.
func payloadOf(r *http.Request, body []byte) (object.Fields, error) {
	contentType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ",")
	media, _, _ := mime.ParseMediaType(contentType) // A malformed one is neither of these.
	switch media {
	case "application/json":
		return decodePayload(body)
	case "application/x-www-form-urlencoded":
		if form, err := url.ParseQuery(string(body)); err == nil && form.Has("payload") {
			return decodePayload([]byte(form.Get("payload")))
		}
	}
	return object.Fields{}, nil
}

func decodePayload(text []byte) (object.Fields, error) {
	var payload map[string]any
	if json.Unmarshal(text, &payload) != nil {
		return nil, errors.New("the body is not a JSON object")
	}
	return payload, nil
}
