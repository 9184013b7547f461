// Package webhook takes the push events of GitHub, GitLab, Gitea and Bitbucket.
//
// It reads nothing from a payload. A push only asks for a fetch, so one that is replayed does no harm.
package webhook

import (
	"bufio"
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/document"
)

// maxBody is the most that GitHub sends.
const maxBody = 25 << 20

// Handler answers a POST to any path.
type Handler struct {
	// SecretFile is read for each request, so that it can rotate.
	SecretFile string
	Pushed     func(context.Context) error
	Log        *slog.Logger
}

// ReadSecret refuses an empty one, with which anyone could sign.
func ReadSecret(file string) ([]byte, error) {
	secret, err := document.ReadLine(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read --webhook-secret-file: %w", err)
	}
	return []byte(secret), nil
}

// sender is known by the header that names its event. Gitea sends GitHub's too, so it comes first.
type sender struct {
	name, header string
	pushes       []string
	verify       func(secret []byte, r *http.Request) (bool, error)
}

var senders = []sender{
	{"Gitea", "X-Gitea-Event", []string{"push", "create"}, fromGitea},
	{"GitHub", "X-GitHub-Event", []string{"push", "create"}, signed("X-Hub-Signature-256", "sha256=")},
	{"GitLab", "X-Gitlab-Event", []string{"Push Hook", "Tag Push Hook", "System Hook"}, fromGitLab},
	{
		"Bitbucket", "X-Event-Key", []string{"repo:push", "repo:refs_changed", "pr:merged", "mirror:repo_synchronized"},
		signed("X-Hub-Signature", "sha256="),
	},
}

func sign(key []byte, prefix string, body io.Reader) ([]byte, error) {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(prefix))
	_, err := io.Copy(mac, body)
	return mac.Sum(nil), err
}

func signed(header, prefix string) func([]byte, *http.Request) (bool, error) {
	return func(secret []byte, r *http.Request) (bool, error) {
		sum, err := sign(secret, "", r.Body)
		return hmac.Equal([]byte(r.Header.Get(header)), []byte(prefix+hex.EncodeToString(sum))), err
	}
}

// fromGitea checks a signature that covers the JSON payload, which is the body unless it is sent as a form's one field.
func fromGitea(secret []byte, r *http.Request) (bool, error) {
	if r.Header.Get("Content-Type") == "application/x-www-form-urlencoded" {
		r.Body = io.NopCloser(formDecoder{bufio.NewReader(r.Body)})
		const field = "payload="
		start, err := io.ReadAll(io.LimitReader(r.Body, int64(len(field))))
		if string(start) != field {
			return false, err
		}
	}
	return signed("X-Gitea-Signature", "")(secret, r)
}

// formDecoder undoes a form's escapes as it is read, so that an unverified body is never held in memory.
// A malformed escape is left as it is.
type formDecoder struct{ encoded *bufio.Reader }

func (d formDecoder) Read(p []byte) (int, error) {
	for i := range p {
		next, err := d.encoded.ReadByte()
		if err != nil {
			return i, err
		}
		p[i] = next
		switch next {
		case '+':
			p[i] = ' '
		case '%':
			digits, _ := d.encoded.Peek(2) // the next read meets the same error
			decoded, _ := hex.Decode(p[i:], digits)
			_, _ = d.encoded.Discard(2 * decoded) // they are in the buffer
		}
	}
	return len(p), nil
}

// fromGitLab takes its secret token, which is sent as it is, or its signing token, which follows Standard Webhooks.
func fromGitLab(secret []byte, r *http.Request) (bool, error) {
	const tolerance = 5 * time.Minute
	signatures := strings.Fields(strings.Join(r.Header.Values("Webhook-Signature"), " "))
	encoded, signs := bytes.CutPrefix(secret, []byte("whsec_"))
	key, malformed := base64.StdEncoding.DecodeString(string(encoded))
	if !signs || malformed != nil || len(key) == 0 || len(signatures) == 0 {
		given, want := sha256.Sum256([]byte(r.Header.Get("X-Gitlab-Token"))), sha256.Sum256(secret)
		return hmac.Equal(given[:], want[:]), nil //nolint:nilerr // it is no signing token
	}
	stamp := r.Header.Get("Webhook-Timestamp")
	seconds, _ := strconv.ParseInt(stamp, 10, 64) // a malformed one is too old
	sum, err := sign(key, r.Header.Get("Webhook-Id")+"."+stamp+".", r.Body)
	want := []byte("v1," + base64.StdEncoding.EncodeToString(sum))
	return time.Since(time.Unix(seconds, 0)).Abs() < tolerance &&
		slices.ContainsFunc(signatures, func(s string) bool { return hmac.Equal([]byte(s), want) }), err
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	code, text := h.serve(r)
	w.Header().Set("Allow", http.MethodPost)
	http.Error(w, text, code) // which is plain text, whatever the code
}

func (h Handler) serve(r *http.Request) (int, string) {
	i := slices.IndexFunc(senders, func(s sender) bool { return r.Header.Get(s.header) != "" })
	switch {
	case r.Method != http.MethodPost:
		return http.StatusMethodNotAllowed, "a webhook is a POST"
	case i < 0:
		return http.StatusBadRequest, "no header names an event of GitHub, GitLab, Gitea or Bitbucket"
	case r.Header.Get("X-Event-Key") == "diagnostics:ping" && r.Header.Get("X-Hub-Signature") == "":
		return http.StatusOK, "reached, and not verified: Bitbucket did not sign this test"
	}
	secret, err := ReadSecret(h.SecretFile)
	if err != nil {
		h.Log.Error(err.Error())
		return http.StatusInternalServerError, "the daemon cannot read its webhook secret"
	}
	genuine, err := senders[i].verify(secret, r)
	switch _, large := errors.AsType[*http.MaxBytesError](err); {
	case large:
		return http.StatusRequestEntityTooLarge, "the body is over 25 MiB"
	case err != nil:
		return http.StatusBadRequest, "the body is cut short"
	case !genuine:
		h.Log.Debug("refused a webhook", "sender", senders[i].name)
		return http.StatusUnauthorized, "the signature is missing or does not match: give " + senders[i].name +
			" the secret in --webhook-secret-file"
	case !slices.Contains(senders[i].pushes, r.Header.Get(senders[i].header)):
		return http.StatusOK, "verified, and not a push"
	}
	if err := h.Pushed(r.Context()); err != nil {
		h.Log.Warn("cannot pass a push on to the leader", "error", err.Error())
		return http.StatusServiceUnavailable, "this replica cannot tell the leader"
	}
	h.Log.Info("told of a push", "sender", senders[i].name)
	return http.StatusAccepted, "fetching"
}
