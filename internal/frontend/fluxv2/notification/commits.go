package notification

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/expression"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/notify"
)

// commitKey is metadata that names a commit outright.
const commitKey = "commit"

// statusKey is a status's name in one repo.
type statusKey struct{ address, name string }

// setStatus sets the status of a commit, and reports whether it tried to. It does not repeat a status, since GitHub
// takes only 1,000 for a commit.
func (as *alerts) setStatus(ctx context.Context, box *outbox, host notify.Host, m message) (bool, error) {
	status, err := commitStatusOf(ctx, host, m)
	if err != nil {
		return true, notify.UndeliverableError{Err: err}
	}
	key := statusKey{m.address, status.Name}
	if status.Commit == "" || box.statuses[key] == status {
		return false, nil
	}
	project, err := projectAt(host, m.address)
	if err != nil {
		return true, err
	}
	project.Token, err = as.tokenOf(ctx, host, m.connection)
	if err != nil {
		return true, err
	}
	if err := m.client.SetStatus(ctx, project, status); err != nil {
		return true, err
	}
	const maxRemembered = 10_000
	if len(box.statuses) >= maxRemembered {
		clear(box.statuses)
	}
	box.statuses[key] = status
	return true, nil
}

func (as *alerts) tokenOf(ctx context.Context, host notify.Host, c connection) (token string, err error) {
	token = cmp.Or(c.text("token"), c.text("password"))
	if token == "" && host == notify.GitHub {
		token, err = as.logins.AppToken(ctx, c.secret, c.proxy)
	}
	switch {
	case err != nil:
		return "", c.withoutSecrets(err)
	case token == "":
		return "", errors.New("it needs a secretRef to a Secret with the key token")
	}
	return token, nil
}

// projectAt reads the address of a repo, as one would clone it.
func projectAt(host notify.Host, address string) (notify.Project, error) {
	remote, err := git.ParseRemote(address)
	server, path := remote.Site()
	if err != nil || server == "" || path == "" || host != notify.GitLab && strings.Count(path, "/") != 1 {
		return notify.Project{}, errors.New("its address is not like https://git.example.com/owner/repo")
	}
	scheme := "https"
	if strings.HasPrefix(address, "http://") {
		scheme = "http"
	}
	return notify.Project{Host: host, API: host.API(scheme, server), Path: path}, nil
}

// commitInRevision takes main@sha1:HEX, sha1:HEX, the older main/HEX, and the bare HEX.
var commitInRevision = regexp.MustCompile(`(?:^|[:/])([0-9a-f]{40}|[0-9a-f]{64})$`)

// commitStatusOf gives one with no commit if the event calls for none.
func commitStatusOf(ctx context.Context, host notify.Host, m message) (status notify.CommitStatus, err error) {
	revision := cmp.Or(m.Metadata[commitKey], m.Metadata["originRevision"], m.Metadata["revision"])
	progressing := m.Reason == meta.ProgressingReason
	if revision == "" || progressing && host != notify.Gitea {
		return status, nil
	}
	commit := commitInRevision.FindStringSubmatch(revision)
	if commit == nil {
		return status, fmt.Errorf("the revision %q of %s names no commit", revision, m.subject())
	}
	status = notify.CommitStatus{Commit: commit[1], Description: inWords(m.Reason), State: notify.Success}
	switch {
	case progressing, m.Reason == toolkit.WaitingReason:
		status.State = notify.Pending
	case m.Severity == toolkit.SeverityError:
		status.State = notify.Failure
	}
	status.Name, err = statusName(ctx, m)
	return status, err
}

var wordBreaks = []*regexp.Regexp{regexp.MustCompile(`([a-z0-9])([A-Z])`), regexp.MustCompile(`([A-Z])([A-Z][a-z])`)}

// inWords makes "invalid cel expression" of InvalidCELExpression. A status has no more, since many may see it.
func inWords(reason string) string {
	for _, wordBreak := range wordBreaks {
		reason = wordBreak.ReplaceAllString(reason, "$1 $2")
	}
	return strings.ToLower(reason)
}

// statusName is the same as Flux's, so that a branch protection which asks for it goes on working.
func statusName(ctx context.Context, m message) (string, error) {
	if m.provider.Spec.CommitStatusExpr == "" {
		uid, _, _ := strings.Cut(string(m.provider.UID), "-")
		return strings.ToLower(m.InvolvedObject.Kind + "/" + m.InvolvedObject.Name + "/" + uid), nil
	}
	test, err := expression.Parse(m.provider.Spec.CommitStatusExpr)
	var name string
	if err == nil {
		name, err = test.Text(ctx, variablesOf(m))
	}
	if err == nil && name == "" {
		err = errors.New("it gives an empty name")
	}
	if err != nil {
		return "", fmt.Errorf("spec.commitStatusExpr: %w", err)
	}
	return name, nil
}

// manifest is an object as an expression sees it.
type manifest[Spec any] struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec"`
}

func manifestOf[Spec any](o *toolkit.Object[Spec, struct{}]) manifest[Spec] {
	typeMeta := metav1.TypeMeta{APIVersion: o.Ref.APIVersion(o.Ref.Version), Kind: o.Ref.Kind}
	return manifest[Spec]{typeMeta, o.ObjectMeta, o.Spec}
}

func variablesOf(m message) object.Fields {
	// All of it has been JSON before.
	text, _ := json.Marshal(object.Fields{
		"event": m.Notification, "alert": manifestOf(m.alert), "provider": manifestOf(m.provider),
	})
	var variables map[string]any
	_ = kubejson.Unmarshal(text, &variables)
	return variables
}
