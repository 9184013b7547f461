package kube

import (
	"net/http"

	"k8s.io/client-go/transport"

	"github.com/weir-gitops/weir/internal/object"
)

// As gives a client that makes each request as a service account, which this client must be allowed to impersonate.
// The two share their connections, their fence and what they know of the server's kinds.
func (c *Client) As(account object.ID) *Client {
	user := transport.ImpersonationConfig{UserName: "system:serviceaccount:" + account.Namespace + ":" + account.Name}
	return &Client{
		connection:   c.connection,
		impersonated: account,
		http:         &http.Client{Transport: transport.NewImpersonatingRoundTripper(user, c.connection.own.http.Transport)},
	}
}

// Account is the one that As was given, or the zero ID.
func (c *Client) Account() object.ID { return c.impersonated }

// WithToken gives a client of the same server that has only a bearer token, and none of this client's credentials.
func (c *Client) WithToken(token string) (*Client, error) {
	anonymous, err := c.connection.credentials.anonymous()
	if err != nil {
		return nil, err
	}
	bearer := transport.NewBearerAuthRoundTripper(token, anonymous)
	return &Client{connection: c.connection, http: &http.Client{Transport: bearer}}, nil
}
