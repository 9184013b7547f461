package kube

import (
	"context"
	"fmt"
	"strings"
	"sync"

	authentication "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/object"
)

// account remembers who the client is.
type account struct {
	mu    sync.Mutex
	known bool
	id    object.ID
}

// ServiceAccount is the account that the client acts as. It has no name if the
// client is a person, or the server is too old to say.
func (c *Client) ServiceAccount(ctx context.Context) (object.ID, error) {
	c.self.mu.Lock()
	defer c.self.mu.Unlock()
	if c.self.known {
		return c.self.id, nil
	}
	answer, err := review(ctx, c, "/apis/authentication.k8s.io/v1/selfsubjectreviews", authentication.SelfSubjectReview{})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return object.ID{}, fmt.Errorf("cannot ask which account weir uses: %w", err)
	}
	if rest, ok := strings.CutPrefix(answer.Status.UserInfo.Username, "system:serviceaccount:"); ok {
		namespace, name, _ := strings.Cut(rest, ":")
		c.self.id = object.ID{GroupKind: object.ServiceAccount, Namespace: namespace, Name: name}
	}
	c.self.known = true
	return c.self.id, nil
}
