package registry

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// Error says why a repository could not be read. It holds no credential.
type Error struct {
	// Subject is the repository, or if the trouble is with all of them, the host.
	Subject string
	Cause   string
	// RetryAt is set if weir sends the host no request until then.
	RetryAt time.Time

	status    int
	hint      string
	needsHTTP bool
}

func (e *Error) Error() string { return fmt.Sprintf("cannot read %s: %s", e.Subject, e.Cause) }

func (e *Error) hinted() error { return &object.HintedError{Err: e, Hint: e.hint} }

// Refused reports whether other credentials might do better. Some registries hide what they deny as missing,
// and ECR Public calls an expired token a bad request.
func (e *Error) Refused() bool {
	refusals := []int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}
	return slices.Contains(refusals, e.status)
}

// NeedsHTTP reports whether the registry could be read if plain HTTP were allowed.
func (e *Error) NeedsHTTP() bool { return e.needsHTTP }

func statusOf(err error) int {
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		return answer.StatusCode
	}
	return 0
}

// query matches that of a URL, where a signed URL has its secret.
var query = regexp.MustCompile(`\?[^\s"]+`)

// explain turns the error of a request into one that has no secret, and reads the same each time that it happens.
func (s *session) explain(err error) *Error {
	e := &Error{Subject: s.repo.Name(), status: statusOf(err)}
	secrets := s.key.secrets()
	if paused, ok := errors.AsType[*pauseError](err); ok {
		e.Subject, e.RetryAt, err = "registry "+s.repo.RegistryStr(), paused.until, paused.cause
	} else if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Source != nil {
		err = op.Err // The wrapper names the local port, which would make each failure look new.
	}
	e.Cause, _, _ = strings.Cut(err.Error(), "\n") // what follows is the body of an answer
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		e.Cause = describeAnswer(answer)
		if answer.Request != nil {
			_, token, _ := strings.Cut(answer.Request.Header.Get("Authorization"), " ")
			secrets = append(secrets, token)
		}
	}
	e.Cause = clip(query.ReplaceAllString(secrets.Redact(e.Cause), ""))
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case untrusted:
		e.hint = "Add its CA to $SSL_CERT_FILE or $SSL_CERT_DIR, or list it in --registry-insecure-host."
	case notTLS, errors.Is(err, errPlainHTTP):
		e.needsHTTP = true
		e.hint = "To allow plain HTTP, list " + s.repo.RegistryStr() + " in --registry-insecure-host."
	case errors.As(err, new(timeoutError)):
		e.hint = "Check that weir's pod can reach it, through $HTTPS_PROXY if need be."
	case e.status == http.StatusTooManyRequests:
		e.hint = "weir waits as long as it is asked to. Log in to it, lower --registry-rps, " +
			"or use semver: or natural: filters, which need only the list of tags."
	}
	return e
}

// describeAnswer leaves the request out, so that one failure reads the same for every image.
func describeAnswer(answer *transport.Error) string {
	text := fmt.Sprintf("it answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	if len(answer.Errors) > 0 && answer.Errors[0].Message != "" {
		text += ": " + strings.Join(strings.Fields(answer.Errors[0].Message), " ")
	}
	return text
}

func clip(text string) string {
	const most = 400
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

func (k key) secrets() redact.Secrets {
	return redact.Secrets{k.auth.Password, k.auth.Auth, k.auth.IdentityToken, k.auth.RegistryToken}
}
