package access

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
	authentication "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
)

const (
	remembered     = 10 * time.Second
	rememberedHint = "A refusal is remembered for 10 seconds."
)

// reviewer asks the API server who a token is and what they may do. It is safe for concurrent use.
type reviewer struct {
	client *kube.Client
	// tokenReviews keeps strangers from making the daemon flood the API server, and accessReviews does the same for
	// known users, one of whose requests may take a review for each namespace.
	tokenReviews, accessReviews *rate.Limiter

	users    ttlCache[[sha256.Size]byte, *authentication.UserInfo]
	verdicts ttlCache[question, bool]
}

type question struct {
	// user has the groups too, since two tokens of one name may differ in those.
	user [sha256.Size]byte
	verb Verb
	ref  kube.Ref
}

func newReviewer(client *kube.Client) *reviewer {
	const tokensPerSecond, accessesPerSecond = 20, 500
	return &reviewer{
		client:        client,
		tokenReviews:  rate.NewLimiter(tokensPerSecond, 2*tokensPerSecond),
		accessReviews: rate.NewLimiter(accessesPerSecond, 2*accessesPerSecond),
	}
}

func (r *reviewer) authenticate(ctx context.Context, token string) (authentication.UserInfo, error) {
	user, err := r.users.get(sha256.Sum256([]byte(token)), func() (*authentication.UserInfo, error) {
		if !r.tokenReviews.Allow() {
			return nil, errTooMany()
		}
		user, err := r.client.Authenticate(ctx, token)
		return user, reviewError(err)
	})
	if err != nil {
		return authentication.UserInfo{}, err
	}
	if user == nil {
		const hint = "Make one with: kubectl create token ACCOUNT"
		return authentication.UserInfo{}, refuse(http.StatusUnauthorized, hint, "the cluster does not accept the token")
	}
	return *user, nil
}

func (r *reviewer) authorise(ctx context.Context, user authentication.UserInfo, verb Verb, ref kube.Ref) (bool, error) {
	identity, _ := json.Marshal(user) // It has only text.
	return r.verdicts.get(question{sha256.Sum256(identity), verb, ref}, func() (bool, error) {
		if err := r.accessReviews.Wait(ctx); err != nil {
			return false, errTooMany()
		}
		allowed, err := r.client.Authorise(ctx, user, string(verb), ref)
		return allowed, reviewError(err)
	})
}

func errTooMany() error {
	return refuse(http.StatusTooManyRequests, "Try again in a second.", "the daemon has too many tokens to check")
}

func reviewError(err error) error {
	switch {
	case apierrors.IsForbidden(err):
		const hint = "Bind its account to the ClusterRole system:auth-delegator, or use a port-forward."
		return refuse(http.StatusForbidden, hint, "the daemon may not review tokens")
	case err != nil:
		return refuse(http.StatusServiceUnavailable, "", "the daemon cannot reach the API server to check the token")
	}
	return nil
}

// ttlCache keeps answers for a short time, and no errors. The zero value is ready to use.
type ttlCache[K comparable, V any] struct {
	mu      sync.Mutex
	answers map[K]V
	// until is when all are forgotten, so that none is older than that and no sweep is needed.
	until time.Time
}

func (m *ttlCache[K, V]) get(key K, ask func() (V, error)) (V, error) {
	m.mu.Lock()
	if now := time.Now(); now.After(m.until) {
		m.answers, m.until = map[K]V{}, now.Add(remembered)
	}
	answers := m.answers
	answer, known := answers[key]
	m.mu.Unlock()
	if known {
		return answer, nil
	}

	answer, err := ask()
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		answers[key] = answer
	}
	return answer, err
}
