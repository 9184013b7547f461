package notification

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	notificationv1beta3 "github.com/fluxcd/notification-controller/api/v1beta3"
	"sigs.k8s.io/yaml"
)

// post sends a value as JSON, and gives the answer.
func post[Body any](ctx context.Context, c connection, header http.Header, value Body) ([]byte, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return c.client.Post(ctx, c.address, header, body)
}

// bearer has the Secret's token, if there is one.
func (c connection) bearer() http.Header {
	if c.text("token") == "" {
		return http.Header{}
	}
	return http.Header{"Authorization": {"Bearer " + c.text("token")}}
}

// postGeneric sends the event itself, signed if the type is generic-hmac.
func postGeneric(ctx context.Context, m message) error {
	var extra map[string]string
	if yaml.Unmarshal(m.secret["headers"], &extra) != nil {
		return errors.New("the key headers of its Secret is not YAML with a line of name: value for each")
	}
	header := http.Header{"Gotk-Component": {m.ReportingController}}
	for name, value := range extra {
		header.Set(name, value)
	}
	body, err := json.Marshal(m.Notification)
	if err != nil {
		return err
	}
	if m.provider.Spec.Type == notificationv1beta3.GenericHMACProvider {
		if m.text("token") == "" {
			return errors.New("it needs a secretRef to a Secret with the key token, to sign with")
		}
		mac := hmac.New(sha256.New, []byte(m.text("token")))
		mac.Write(body)
		header.Set("X-Signature", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	}
	_, err = m.client.Post(ctx, m.address, header, body)
	return err
}

type alertmanagerAlert struct {
	Status      string            `json:"status"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    string            `json:"startsAt"`
}

// postAlertmanager gives the labels that Flux does, since routes and silences match them.
func postAlertmanager(ctx context.Context, m message) error {
	o := m.InvolvedObject
	labels, annotations := map[string]string{}, map[string]string{"message": m.Message}
	maps.Copy(labels, m.Metadata)
	if summary, has := labels[summaryKey]; has {
		annotations[summaryKey] = summary
		delete(labels, summaryKey)
	}
	first := min(len(m.Reason), 1)
	maps.Copy(labels, map[string]string{
		"alertname": "Flux" + o.Kind + strings.ToUpper(m.Reason[:first]) + strings.ToLower(m.Reason[first:]),
		"severity":  m.Severity, "reason": m.Reason, "kind": o.Kind, "name": o.Name, "namespace": o.Namespace,
		"reportingcontroller": m.ReportingController,
	})

	request := http.Request{Header: m.bearer()}
	if m.text("username") != "" && m.text("password") != "" {
		request.SetBasicAuth(m.text("username"), m.text("password"))
	}
	_, err := post(ctx, m.connection, request.Header, []alertmanagerAlert{
		{Status: "firing", Labels: labels, Annotations: annotations, StartsAt: m.Timestamp.Format(time.RFC3339)},
	})
	return err
}
