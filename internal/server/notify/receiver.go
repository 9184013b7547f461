package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Message is the body of a plain webhook.
type Message struct {
	Source  object.Owner `json:"source"`
	Cluster string       `json:"cluster,omitempty"`
	Events  []Event      `json:"events"`
	// Dropped counts the older events that there was no room for.
	Dropped int `json:"dropped,omitempty"`
}

// receiver is one URL to notify. Each message to it has all the events since the last.
type receiver struct {
	sender *sender
	file   string
	encode func(Message) []byte

	mu      sync.Mutex
	pending Message
}

// then joins two messages, and drops the oldest events if there are too many.
func (m Message) then(next Message) Message {
	const most = 200
	all := slices.Concat(m.Events, next.Events)
	over := max(len(all)-most, 0)
	next.Events, next.Dropped = all[over:], m.Dropped+next.Dropped+over
	return next
}

func (r *receiver) add(m Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = r.pending.then(m)
	r.sender.news.Fire()
}

func (r *receiver) send(ctx context.Context) (bool, error) {
	r.mu.Lock()
	m := r.pending
	r.pending.Events, r.pending.Dropped = nil, 0
	r.mu.Unlock()
	if len(m.Events) == 0 {
		return false, nil
	}
	address, err := readURL(r.file)
	if err == nil {
		_, err = r.sender.client.Post(ctx, address, http.Header{}, r.encode(m))
	}
	if err != nil && !isPermanent(err) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.pending = m.then(r.pending)
	}
	return true, err
}

func asJSON(m Message) []byte {
	body, _ := json.Marshal(m) // it always encodes
	return body
}

// asText keeps Slack from making a link or a mention. Its look-alikes also take a bare @here, which a zero-width space
// breaks. A digest gets none, so that it can be copied.
var asText = strings.NewReplacer("@sha1:", "@sha1:", "@sha256:", "@sha256:",
	"&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "]\u200b(", "`", "'")

// AsText escapes a text so that a chat shows it as it is, with no link or mention.
func AsText(text string) string { return asText.Replace(text) }

var marks = map[Kind]string{Failed: "✗", Recovered: "✓", Drifted: "~", Held: "!", Waiting: "…", Released: "↑"}

func forSlack(m Message) []byte {
	const lines, lineLength = 15, 400
	text := strings.TrimSuffix("weir "+m.Source.String()+" on "+m.Cluster, " on ")
	for _, e := range m.Events[:min(len(m.Events), lines)] {
		problem := object.Problem{App: e.App, Origin: e.Origin, ID: e.ID, Message: e.Message}
		line := strings.Join(strings.Fields(problem.String()), " ")
		text += fmt.Sprintf("\n%s %s: %s", marks[e.Kind], e.Kind, Clip(line, lineLength))
		if e.Commit != "" {
			text += " (at " + status.Revision{Commit: e.Commit}.Short() + ")"
		}
		if e.Count > 1 {
			text += fmt.Sprintf(", %d times", e.Count)
		}
	}
	if more := max(len(m.Events)-lines, 0) + m.Dropped; more > 0 {
		text += fmt.Sprintf("\nand %d more: see weir status", more)
	}
	body, _ := json.Marshal(struct { // it always encodes
		Text     string `json:"text"`
		Markdown bool   `json:"mrkdwn"`
		Links    bool   `json:"unfurl_links"`
		Media    bool   `json:"unfurl_media"`
	}{Text: AsText(text)})
	return body
}

// Clip cuts a text to a number of characters.
func Clip(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}
