package kube

import (
	"context"
	"encoding/json"
	"net/http"

	authentication "k8s.io/api/authentication/v1"
	authorization "k8s.io/api/authorization/v1"
)

// review asks the server a question. It is a POST, but stores nothing.
func review[T any](ctx context.Context, c *Client, path string, question T) (answer T, err error) {
	body, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	return getJSON[T](WithoutLease(ctx), c, request{method: http.MethodPost, path: path, body: body})
}

// May asks whether the client has a right in a namespace, or with none, everywhere.
func (c *Client) May(ctx context.Context, verb string, resource Resource, namespace string) (bool, error) {
	spec := authorization.SelfSubjectAccessReviewSpec{ResourceAttributes: attributes(verb, resource.At(namespace, ""))}
	answer, err := review(ctx, c, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
		authorization.SelfSubjectAccessReview{Spec: spec})
	return answer.Status.Allowed, err
}

func attributes(verb string, ref Ref) *authorization.ResourceAttributes {
	return &authorization.ResourceAttributes{
		Verb: verb, Group: ref.Group, Resource: ref.Plural, Namespace: ref.Namespace, Name: ref.Name,
	}
}

// Authenticate asks whose a token is. It gives nil for one that the server does not accept.
func (c *Client) Authenticate(ctx context.Context, token string) (*authentication.UserInfo, error) {
	answer, err := review(ctx, c, "/apis/authentication.k8s.io/v1/tokenreviews",
		authentication.TokenReview{Spec: authentication.TokenReviewSpec{Token: token}})
	if err != nil || !answer.Status.Authenticated {
		return nil, err
	}
	return &answer.Status.User, nil
}

// Authorise asks whether another user has a right.
func (c *Client) Authorise(ctx context.Context, user authentication.UserInfo, verb string, ref Ref) (bool, error) {
	spec := authorization.SubjectAccessReviewSpec{
		ResourceAttributes: attributes(verb, ref), User: user.Username, UID: user.UID, Groups: user.Groups,
		Extra: map[string]authorization.ExtraValue{},
	}
	for key, values := range user.Extra {
		spec.Extra[key] = authorization.ExtraValue(values)
	}
	answer, err := review(ctx, c, "/apis/authorization.k8s.io/v1/subjectaccessreviews",
		authorization.SubjectAccessReview{Spec: spec})
	return answer.Status.Allowed, err
}
