package webhook

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

// The secret, body and signature are the example in GitHub's manual.
const (
	secret    = "It's a Secret to Everybody"
	body      = "Hello, World!"
	signature = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
)

type site struct {
	Handler
	t      *testing.T
	pushes int
}

func newSite(t *testing.T, secret string) *site {
	s := &site{t: t}
	s.Handler = Handler{SecretFile: filepath.Join(t.TempDir(), "secret"), Log: slog.New(slog.DiscardHandler)}
	s.Pushed = func(context.Context) error {
		s.pushes++
		return nil
	}
	s.save(secret)
	return s
}

func (s *site) save(secret string) {
	if err := os.WriteFile(s.SecretFile, []byte(secret), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// answers also checks that there is a fetch if, and only if, the answer is 202.
func (s *site) answers(want int, method string, body io.Reader, headers ...string) {
	s.t.Helper()
	request, answer := httptest.NewRequest(method, "/any/path", body), httptest.NewRecorder()
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	s.pushes = 0
	s.ServeHTTP(answer, request)
	if answer.Code != want || (s.pushes == 1) != (want == http.StatusAccepted) {
		s.t.Errorf("%q: got %d %q and %d fetches, want %d", headers, answer.Code, answer.Body, s.pushes, want)
	}
}

func (s *site) post(want int, body string, headers ...string) {
	s.t.Helper()
	s.answers(want, http.MethodPost, strings.NewReader(body), headers...)
}

func mac(key, text string) []byte {
	h := hmac.New(sha256.New, []byte(key))
	h.Write([]byte(text))
	return h.Sum(nil)
}

var fromGitHub = []string{"X-GitHub-Event: push", "X-Hub-Signature-256: sha256=" + signature}

func TestEachSenderIsVerifiedInItsOwnWay(t *testing.T) {
	for name, c := range map[string]struct{ event, push, other, proof string }{
		"GitHub":           {"X-GitHub-Event: ", "push", "ping", "X-Hub-Signature-256: sha256=" + signature},
		"Gitea":            {"X-Gitea-Event: ", "push", "issues", "X-Gitea-Signature: " + signature},
		"GitLab":           {"X-Gitlab-Event: ", "Push Hook", "Issue Hook", "X-Gitlab-Token: " + secret},
		"GitLab tag":       {"X-Gitlab-Event: ", "Tag Push Hook", "Note Hook", "X-Gitlab-Token: " + secret},
		"Bitbucket Cloud":  {"X-Event-Key: ", "repo:push", "repo:fork", "X-Hub-Signature: sha256=" + signature},
		"Bitbucket Server": {"X-Event-Key: ", "repo:refs_changed", "diagnostics:ping", "X-Hub-Signature: sha256=" + signature},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, secret)
			s.post(http.StatusAccepted, body, c.event+c.push, c.proof)
			s.post(http.StatusOK, body, c.event+c.other, c.proof)
			s.post(http.StatusUnauthorized, body, c.event+c.push)
			s.post(http.StatusUnauthorized, body, c.event+c.push, c.proof[:len(c.proof)-1])
			if strings.Contains(c.proof, signature) {
				s.post(http.StatusUnauthorized, body+" ", c.event+c.push, c.proof)
			}
			s.save("rotated")
			s.post(http.StatusUnauthorized, body, c.event+c.push, c.proof)
			s.post(http.StatusUnauthorized, body, c.event+c.other, c.proof)
		})
	}
}

func TestGiteaIsNotTakenForGitHub(t *testing.T) {
	newSite(t, secret).post(http.StatusAccepted, body,
		"X-GitHub-Event: push", "X-Gitea-Event: push", "X-Gitea-Signature: "+signature)
}

func TestGiteaSignsThePayloadOfAForm(t *testing.T) {
	const form = "Content-Type: application/x-www-form-urlencoded"
	payload := strings.Repeat(`{"message": "1 + 1 = 2 & 100% é"}`, 1000)
	encoded := url.Values{"payload": {payload}}.Encode()
	fromGitea := []string{form, "X-Gitea-Event: push", fmt.Sprintf("X-Gitea-Signature: %x", mac(secret, payload))}
	s := newSite(t, secret)
	s.post(http.StatusAccepted, encoded, fromGitea...)
	for _, forged := range []string{
		"", payload, encoded + "x", encoded + "%", encoded + "%zz", encoded + "&more=1", "x" + encoded[1:],
	} {
		s.post(http.StatusUnauthorized, forged, fromGitea...)
	}
	s.post(http.StatusRequestEntityTooLarge, "payload="+strings.Repeat("+", maxBody), fromGitea...)
	// GitHub signs the body, whatever its encoding.
	s.post(http.StatusAccepted, encoded,
		form, "X-GitHub-Event: push", fmt.Sprintf("X-Hub-Signature-256: sha256=%x", mac(secret, encoded)))
}

func TestUnsignedTestOfBitbucketServerIsAnswered(t *testing.T) {
	s := newSite(t, secret)
	s.post(http.StatusOK, `{"test": true}`, "X-Event-Key: diagnostics:ping")
	s.post(http.StatusOK, body, "X-Event-Key: diagnostics:ping", "X-GitHub-Event: push")
}

func TestSigningTokenOfGitLab(t *testing.T) {
	const key = "thirty-two bytes of a signing key"
	s := newSite(t, "whsec_"+base64.StdEncoding.EncodeToString([]byte(key)))
	post := func(want int, key string, age time.Duration, others ...string) {
		t.Helper()
		stamp := fmt.Sprint(time.Now().Add(-age).Unix())
		s.post(want, body, append(others, "X-Gitlab-Event: Push Hook", "Webhook-Id: id", "Webhook-Timestamp: "+stamp,
			"Webhook-Signature: v1,b2xk v1,"+base64.StdEncoding.EncodeToString(mac(key, "id."+stamp+"."+body)))...)
	}
	post(http.StatusAccepted, key, 0)
	post(http.StatusAccepted, key, 0, "Webhook-Signature: v1,b2xk")
	post(http.StatusUnauthorized, "another key", 0)
	post(http.StatusUnauthorized, key, time.Hour)
	post(http.StatusUnauthorized, key, -time.Hour)
	s.post(http.StatusUnauthorized, body, "X-Gitlab-Event: Push Hook")
}

func TestPushToAnyBranchFetches(t *testing.T) {
	const other = `{"ref":"refs/heads/charts"}`
	newSite(t, secret).post(http.StatusAccepted, other,
		"X-GitHub-Event: push", fmt.Sprintf("X-Hub-Signature-256: sha256=%x", mac(secret, other)))
}

func TestWhatIsNoWebhookIsRefused(t *testing.T) {
	s := newSite(t, secret)
	s.answers(http.StatusMethodNotAllowed, http.MethodGet, strings.NewReader(body), fromGitHub...)
	s.post(http.StatusBadRequest, body, fromGitHub[1])
	s.answers(http.StatusBadRequest, http.MethodPost, iotest.ErrReader(io.ErrUnexpectedEOF), fromGitHub...)
	s.post(http.StatusRequestEntityTooLarge, strings.Repeat(" ", maxBody+1), fromGitHub...)
}

func TestSenderHearsOfAPushThatIsLost(t *testing.T) {
	s := newSite(t, secret)
	s.Pushed = func(context.Context) error { return errors.New("the API server is gone") }
	s.post(http.StatusServiceUnavailable, body, fromGitHub...)
}

func TestSecretIsReadHoweverItWasSaved(t *testing.T) {
	wide := "\xff\xfe" + strings.Join(strings.Split(secret+"\r\n", ""), "\x00") + "\x00"
	for _, saved := range []string{secret + "\n", secret + " \t\r\n\r\n", "\ufeff" + secret, wide} {
		newSite(t, saved).post(http.StatusAccepted, body, fromGitHub...)
	}
}

func TestUnusableSecretLetsNobodyIn(t *testing.T) {
	for saved, want := range map[string]string{
		"\n": "is empty", secret + "\nmore": "more than one line", secret + "\u200b": "invisible", secret + "\xe9": "not UTF-8",
	} {
		s := newSite(t, saved)
		s.post(http.StatusInternalServerError, body, "X-Gitlab-Event: Push Hook")
		_, err := ReadSecret(s.SecretFile)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: got %v, want %q", saved, err, want)
		}
	}
}
