package notify

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

func TestJSONKeepsItsShape(t *testing.T) {
	m := newMerger(0)
	problem := badFile
	problem.ID = "shop:deployment/web"
	now := time.Date(2025, 1, 2, 3, 4, 5, 0, time.UTC)
	m.see(at("4f2a9c1e", problem), now)
	same(t, "body", string(asJSON(Message{Source: owner, Cluster: "prod", Events: m.take(now), Dropped: 2})),
		`{"source":{"namespace":"weir","name":"default"},"cluster":"prod",`+
			`"events":[{"kind":"failed","time":"2025-01-02T03:04:05Z",`+
			`"id":"shop:deployment/web","file":"a.yaml","line":3,"message":"is broken",`+
			`"hint":"Mend it.","commit":"4f2a9c1e","count":1}],"dropped":2}`)
}

func inSlack(t *testing.T, m Message) (body map[string]any) {
	t.Helper()
	if err := json.Unmarshal(forSlack(m), &body); err != nil {
		t.Fatal(err)
	}
	return body
}

func TestTextFromGitStaysTextInSlack(t *testing.T) {
	e := Event{Kind: Failed, ID: "shop:service/web", Message: "<!channel> &\n✓ @here [a](b) `c`", Commit: "4f2a9c1e", Count: 2}
	same(t, "body", inSlack(t, Message{Source: owner, Cluster: "prod", Events: []Event{e}}), map[string]any{
		"text": "weir weir/default on prod\n" +
			"✗ failed: shop:service/web: &lt;!channel&gt; &amp; ✓ @\u200bhere [a]\u200b(b) 'c' (at 4f2a9c1), 2 times",
		"mrkdwn": false, "unfurl_links": false, "unfurl_media": false,
	})
}

func TestSlackMessageIsBounded(t *testing.T) {
	const slackLimit = 40_000
	events := slices.Repeat([]Event{{Kind: Failed, Message: strings.Repeat("&", 5000)}}, 200)
	text, _ := inSlack(t, Message{Source: owner, Events: events, Dropped: 5})["text"].(string)
	const begins, ends = "weir weir/default\n", "…\nand 190 more: see weir status"
	if len(text) > slackLimit || !strings.HasPrefix(text, begins) || !strings.HasSuffix(text, ends) {
		t.Fatalf("%d bytes: %s", len(text), text)
	}
}

func TestReleaseIsToldAsFarAsItCame(t *testing.T) {
	report := status.ImageUpdate{By: "ana", Revision: status.Revision{Commit: "c1", Subject: "Release web:2"}}
	same(t, "healthy", OfUpdate(report.With(status.Healthy, status.Pass, "")),
		Event{Kind: Released, Commit: "c1", Message: "Release web:2: healthy, asked for by ana"})
	crash := object.Problem{Severity: object.Error, ID: "web", Message: "crashes"}
	same(t, "failed", OfUpdate(report.With(status.Healthy, status.Fail, "", crash)),
		Event{Kind: Failed, ID: "web", Commit: "c1", Message: "Release web:2: not healthy: crashes"})
}
