package notification

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/server/notify"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s:\n%s", what, diff)
	}
}

func fromYAML[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestEachTypeOfReceiverTakesOnlyItsOwnSender(t *testing.T) {
	const body = `{"context": {"id": "1", "source": "ci", "type": "merged"}, "subject": {"id": "2"}}`
	mac := func(algorithm func() hash.Hash, key string) string {
		sum := hmac.New(algorithm, []byte(key))
		sum.Write([]byte(body))
		return fmt.Sprintf("%x", sum.Sum(nil))
	}
	for _, c := range []struct {
		kind, header, body string
		taken              bool
	}{
		{"generic", "", "anything", true},
		{"generic-hmac", "X-Signature: sha1=" + mac(sha1.New, "key"), body, true},
		{"generic-hmac", "X-Signature: sha256=" + mac(sha256.New, "key\n"), body, true},
		{"generic-hmac", "X-Signature: sha256=" + mac(sha256.New, "key"), body + " ", false},
		{"generic-hmac", "X-Signature: md5=", body, false},
		{"github", "X-GitHub-Event: PUSH, X-Hub-Signature-256: sha256=" + mac(sha256.New, "key"), body, true},
		{"github", "X-GitHub-Event: push, X-Hub-Signature-256: sha256=0, X-Hub-Signature: sha1=" + mac(sha1.New, "key"), body, false},
		{"github", "X-GitHub-Event: push", body, false},
		{"bitbucket", "X-Event-Key: push, X-Hub-Signature: sha256=" + mac(sha256.New, "key"), body, true},
		{"bitbucket", "X-Event-Key: fork, X-Hub-Signature: sha256=" + mac(sha256.New, "key"), body, false},
		{"gitlab", "X-Gitlab-Event: push, X-Gitlab-Token: key", body, true},
		{"gitlab", "X-Gitlab-Event: push, X-Gitlab-Token: ke", body, false},
		{"harbor", "Authorization: key", body, true},
		{"harbor", "", body, false},
		{"nexus", "X-Nexus-Webhook-Signature: " + mac(sha1.New, "key"), body, true},
		{"nexus", "X-Nexus-Webhook-Signature: " + mac(sha1.New, "other"), body, false},
		{"dockerhub", "", body, true},
		{"quay", "", "not JSON", false},
		{"acr", "", body, true},
		{"cdevents", "Ce-Type: push", body, true},
		{"cdevents", "Ce-Type: push", "{}", false},
	} {
		r := &http.Request{Header: http.Header{}}
		for field := range strings.SplitSeq(c.header, ", ") {
			name, value, _ := strings.Cut(field, ": ")
			r.Header.Set(name, value)
		}
		err := senders[c.kind].check(r, []byte(c.body), []byte("key\n"), []string{"push"})
		same(t, fmt.Sprint(c, err), err == nil, c.taken)
	}
}

func TestAFilterSeesThePayloadOfJSONAndOfAForm(t *testing.T) {
	for contentType, body := range map[string]string{
		"application/json; charset=utf-8":   `{"ref": "main"}`,
		"application/x-www-form-urlencoded": "payload=%7B%22ref%22%3A+%22main%22%7D",
	} {
		payload, err := payloadOf(&http.Request{Header: http.Header{"Content-Type": {contentType}}}, []byte(body))
		same(t, fmt.Sprint(contentType, err), payload.Text("ref"), "main")
	}
}

func anEvent(t *testing.T, fields string) event {
	t.Helper()
	const subject = "involvedObject: {apiVersion: k.io/v1, kind: Kustomization, namespace: shop, name: web}"
	notification := fromYAML[toolkit.Notification](t, "{"+subject+", "+fields+"}")
	return event{Notification: notification, labels: map[string]string{"team": "a"}}
}

func TestWhichAlertsWatchAnEvent(t *testing.T) {
	open := toolkit.Settings{WatchAllNamespaces: true}
	locked := toolkit.Settings{WatchAllNamespaces: true, NoCrossNamespaceRefs: true}
	for _, c := range []struct {
		namespace, source, severity string
		settings                    toolkit.Settings
		want                        bool
	}{
		{"shop", "kind: Kustomization, name: web", "info", locked, true},
		{"shop", "kind: Kustomization, name: web", "error", open, false},
		{"shop", "kind: Kustomization, name: db", "info", open, false},
		{"shop", "kind: HelmRelease, name: '*'", "info", open, false},
		{"shop", "kind: Kustomization, name: '*', matchLabels: {team: a}", "info", open, true},
		{"shop", "kind: Kustomization, name: '*', matchLabels: {team: b}", "info", open, false},
		{"ops", "kind: Kustomization, name: '*'", "info", open, false},
		{"ops", "kind: Kustomization, name: '*', namespace: shop", "info", open, true},
		{"ops", "kind: Kustomization, name: '*', namespace: shop", "info", locked, false},
	} {
		a := &alert{Spec: fromYAML[alertSpec](t, "{eventSeverity: "+c.severity+", eventSources: [{"+c.source+"}]}")}
		a.Namespace = c.namespace
		same(t, fmt.Sprint(c.namespace, " ", c.source), watches(c.settings, a, anEvent(t, "severity: info")), c.want)
	}
}

func TestExclusionWinsAndAMalformedPatternIsNamed(t *testing.T) {
	for lists, want := range map[string]string{
		"":                     "true <nil>",
		"inclusionList: [db]":  "false <nil>",
		"inclusionList: [^we]": "true <nil>",
		"inclusionList: [web], exclusionList: [failed$]": "false <nil>",
		"exclusionList: [x, '(']":                        "true spec.exclusionList[1]: error parsing regexp: missing closing ): `(`",
	} {
		wanted, err := wantsMessage(fromYAML[alertSpec](t, "{"+lists+"}"), "web failed")
		same(t, lists, fmt.Sprint(wanted, err), want)
	}
}

func TestTheControllersMetadataWinOverTheAlertsAndThoseOverAnnotations(t *testing.T) {
	e := anEvent(t, `metadata: {event.toolkit.fluxcd.io/a: object, event.toolkit.fluxcd.io/b: object,
		k.io/revision: controller, k.io/token: x, other.io/c: x}`)
	spec := fromYAML[alertSpec](t, "{summary: own, eventMetadata: {b: alert, revision: alert, summary: alert}}")
	want := map[string]string{"a": "object", "b": "alert", "revision": "controller", "summary": "own"}
	same(t, "the metadata", e.forAlert(spec).Metadata, want)
}

func TestARepeatIsDroppedForFiveMinutes(t *testing.T) {
	recent, start := recentEvents{}, time.Now()
	for i, c := range []struct {
		fields string
		after  time.Duration
		repeat bool
	}{
		{"message: a", 0, false},
		{"message: a", 4 * time.Minute, true},
		{"message: b", 4 * time.Minute, false},
		{"message: a, metadata: {k.io/revision: r2}", 4 * time.Minute, false},
		{"message: a", 5 * time.Minute, false},
	} {
		same(t, fmt.Sprint(i), recent.isRepeat(anEvent(t, c.fields), start.Add(c.after)), c.repeat)
	}
	recent.sweep(start.Add(9 * time.Minute))
	same(t, "those that are kept", len(recent), 1)
}

func aMessage(t *testing.T, fields, ofAlert string) message {
	t.Helper()
	a, p := &alert{Spec: fromYAML[alertSpec](t, "{"+ofAlert+"}")}, &provider{}
	p.UID = "0C1D-2"
	return message{Notification: anEvent(t, fields).forAlert(a.Spec), route: route{a, p}}
}

func TestTheStatusThatAnEventGivesACommit(t *testing.T) {
	a, b := strings.Repeat("a", 40), strings.Repeat("b", 40)
	status := func(commit string, state notify.State, words string) notify.CommitStatus {
		return notify.CommitStatus{Commit: commit, Name: "kustomization/web/0c1d", State: state, Description: words}
	}
	for _, c := range []struct {
		host   notify.Host
		fields string
		want   notify.CommitStatus
		fails  bool
	}{
		{
			notify.GitHub, "severity: error, reason: InvalidCELExpression, metadata: {k.io/revision: 'main@sha1:" + a + "'}",
			status(a, notify.Failure, "invalid cel expression"), false,
		},
		{
			notify.GitLab, "reason: Done, metadata: {k.io/revision: 'v1@sha256:" + a + "', k.io/originRevision: main/" + b + "}",
			status(b, notify.Success, "done"), false,
		},
		{
			notify.Gitea, "reason: Progressing, metadata: {event.toolkit.fluxcd.io/commit: " + a + "}",
			status(a, notify.Pending, "progressing"), false,
		},
		{notify.GitHub, "reason: Progressing, metadata: {event.toolkit.fluxcd.io/commit: " + a + "}", notify.CommitStatus{}, false},
		{notify.GitHub, "severity: error", notify.CommitStatus{}, false},
		{notify.GitHub, "severity: error, metadata: {k.io/revision: 1.2.3}", notify.CommitStatus{}, true},
	} {
		got, err := commitStatusOf(t.Context(), c.host, aMessage(t, c.fields, ""))
		same(t, c.fields, got, c.want)
		same(t, fmt.Sprint(c.fields, err), err != nil, c.fails)
	}
}

func TestTheAPIOfARepo(t *testing.T) {
	for _, c := range []struct {
		host          notify.Host
		address, want string
	}{
		{notify.GitHub, "https://github.com/ops/fleet", "https://api.github.com ops/fleet"},
		{notify.GitHub, "git@git.example.com:ops/fleet.git", "https://git.example.com/api/v3 ops/fleet"},
		{notify.GitLab, "https://gitlab.com/1234", "https://gitlab.com/api/v4 1234"},
		{notify.Gitea, "http://git.example.com:3000/ops/fleet/", "http://git.example.com:3000/api/v1 ops/fleet"},
		{notify.GitHub, "https://github.com/ops", " "},
		{notify.GitLab, "ops/fleet", " "},
	} {
		project, err := projectAt(c.host, c.address)
		same(t, c.address, project.API+" "+project.Path, c.want)
		same(t, fmt.Sprint(c.address, err), err != nil, c.want == " ")
	}
}

func TestOnlyTheAlertItselfCanMentionAnyone(t *testing.T) {
	m := aMessage(t, "message: '<!channel> [x](y) @here', metadata: {event.toolkit.fluxcd.io/note: '<!here>'}",
		"summary: '<!subteam^ops>'")
	attachment := slackMessageOf(m).Attachments[0]
	same(t, "the text", attachment.Text, "&lt;!channel&gt; [x]\u200b(y) @\u200bhere")
	same(t, "the fields", attachment.Fields, []fact{{"summary", "<!subteam^ops>"}, {"note", "&lt;!here&gt;"}})
	card, _ := json.Marshal(messageCardOf(m))
	same(t, string(card), strings.Contains(string(card), "[x](y)"), false)
}

func TestAnAlertGoesOnFiringOnlyWhileItsObjectFails(t *testing.T) {
	for fields, want := range map[string]string{
		"status: {conditions: [{type: Ready, status: 'False', reason: BuildFailed}]}":                        "BuildFailed",
		"spec: {suspend: true}, status: {conditions: [{type: Ready, status: 'False', reason: BuildFailed}]}": "",
		"status: {conditions: [{type: Ready, status: 'False', reason: DependencyNotReady}]}":                 "",
		"status: {conditions: [{type: Ready, status: 'True'}]}":                                              "",
		"status: {}": "",
		"status: {conditions: [{type: Ready, status: 'False'}, {type: Released, status: 'False', reason: UpgradeFailed}]}": "UpgradeFailed",
	} {
		live := &kube.Live{JSON: fromYAML[json.RawMessage](t, "{"+fields+"}")}
		got := ""
		if e := failureOf(toolkit.Decode[commonSpec, commonStatus](kube.Resource{}, live)); e != nil {
			got = e.Reason
		}
		same(t, fields, got, want)
	}
}
