package notification

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/notify"
)

// These keep a message within what all three chats take. Discord has the least room: 4,096 characters of text, and 25
// fields of 1,024 each.
const (
	maxText  = 3500
	maxFacts = 25
	maxValue = 1000
)

// subject is how Flux names the object in a chat.
func (m message) subject() string {
	return strings.ToLower(m.InvolvedObject.Kind) + "/" + m.InvolvedObject.Name + "." + m.InvolvedObject.Namespace
}

func (m message) isError() bool { return m.Severity == toolkit.SeverityError }

// asText escapes and clips text that may come from git, the cluster or another program, so that it makes no link or
// mention.
func asText(text string, most int) string { return notify.Clip(notify.AsText(text), most) }

type fact struct {
	Title string `json:"title"`
	Value string `json:"value"`
}

// facts are the metadata, with the summary first. What the Alert itself says keeps its markup, so it can mention a team.
func (m message) facts() []fact {
	facts := []fact{}
	for _, key := range slices.Sorted(maps.Keys(m.Metadata)) {
		value := m.Metadata[key]
		f := fact{asText(key, maxValue), asText(value, maxValue)}
		if value == m.alert.Spec.EventMetadata[key] || key == summaryKey && value == m.alert.Spec.Summary {
			f.Value = notify.Clip(value, maxValue)
		}
		if key == summaryKey {
			facts = slices.Insert(facts, 0, f)
		} else {
			facts = append(facts, f)
		}
	}
	facts = slices.DeleteFunc(facts, func(f fact) bool { return f.Value == "" })
	return facts[:min(len(facts), maxFacts)]
}

type slackMessage struct {
	Channel     string            `json:"channel,omitempty"`
	Username    string            `json:"username"`
	Attachments []slackAttachment `json:"attachments"`
}

type slackAttachment struct {
	Fallback string `json:"fallback"`
	Color    string `json:"color"`
	Author   string `json:"author_name"`
	Text     string `json:"text"`
	Fields   []fact `json:"fields"`
}

func slackMessageOf(m message) slackMessage {
	firstLine, _, _ := strings.Cut(m.Message, "\n")
	attachment := slackAttachment{
		Fallback: asText(m.subject()+": "+firstLine, maxValue), Color: "good",
		Author: asText(m.subject(), maxValue), Text: asText(m.Message, maxText), Fields: m.facts(),
	}
	if m.isError() {
		attachment.Color = "danger"
	}
	return slackMessage{
		Channel: m.provider.Spec.Channel, Username: cmp.Or(m.provider.Spec.Username, m.ReportingController),
		Attachments: []slackAttachment{attachment},
	}
}

// slackErrorCode is all that may be shown of an answer.
var slackErrorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

func postSlack(ctx context.Context, m message) error {
	text, err := post(ctx, m.connection, m.bearer(), slackMessageOf(m))
	if err != nil {
		return err
	}
	// The API for apps answers 200 to a refusal too. An incoming webhook answers with no JSON.
	verdict := struct {
		OK    bool   `json:"ok"`
		Error string `json:"error"`
	}{OK: true}
	_ = json.Unmarshal(text, &verdict)
	if verdict.OK {
		return nil
	}
	code := cmp.Or(slackErrorCode.FindString(verdict.Error), "no reason")
	return notify.UndeliverableError{Err: errors.New("it refused the message: " + code)}
}

// postDiscord uses the address at which a Discord webhook takes Slack's format.
func postDiscord(ctx context.Context, m message) error {
	address, _ := url.Parse(m.address) // It has been checked.
	if !strings.HasSuffix(address.Path, "/slack") {
		m.address = address.JoinPath("slack").String()
	}
	body := slackMessageOf(m)
	body.Channel = ""
	_, err := post(ctx, m.connection, http.Header{}, body)
	return err
}

// postTeams sends an Adaptive Card, or to one of the older Office connectors a message card.
func postTeams(ctx context.Context, m message) error {
	address, _ := url.Parse(m.address) // It has been checked.
	card := adaptiveCardOf(m)
	if strings.HasSuffix(address.Hostname(), ".webhook.office.com") {
		card = messageCardOf(m)
	}
	_, err := post(ctx, m.connection, http.Header{}, card)
	return err
}

func adaptiveCardOf(m message) object.Fields {
	text := object.Fields{"type": "TextBlock", "text": asText(m.Message, maxText), "wrap": true}
	if m.isError() {
		text["color"] = "attention"
	}
	items := []object.Fields{
		{"type": "TextBlock", "text": asText(m.subject(), maxValue), "size": "large", "weight": "bolder", "wrap": true},
		text,
		{"type": "FactSet", "facts": m.facts()},
	}
	card := object.Fields{
		"$schema": "http://adaptivecards.io/schemas/adaptive-card.json", "type": "AdaptiveCard", "version": "1.4",
		"msteams": object.Fields{"width": "Full"}, "body": []object.Fields{{"type": "Container", "items": items}},
	}
	attachment := object.Fields{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
	return object.Fields{"type": "message", "attachments": []object.Fields{attachment}}
}

func messageCardOf(m message) object.Fields {
	facts, color := []object.Fields{}, "0076D7"
	for _, f := range m.facts() {
		facts = append(facts, object.Fields{"name": f.Title, "value": f.Value})
	}
	if m.isError() {
		color = "FF0000"
	}
	subject := asText(m.subject(), maxValue)
	return object.Fields{
		"@type": "MessageCard", "@context": "http://schema.org/extensions", "themeColor": color, "summary": subject,
		"sections": []object.Fields{
			{"activityTitle": asText(m.Message, maxText), "activitySubtitle": subject, "facts": facts},
		},
	}
}
