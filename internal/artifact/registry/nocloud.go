package registry

import (
	"errors"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// NewWithoutCloud is New for the hosts that someone else names. None of them gets the process's cloud identity.
func NewWithoutCloud(config Config) *Client {
	var c *Client
	// This is asked before each request.
	config.Refuses = func(address string) string {
		login := &c.host(address).cloud
		login.mu.Lock()
		defer login.mu.Unlock()
		login.err, login.at = errors.New("no cloud identity is used here"), time.Now().AddDate(1, 0, 0)
		return ""
	}
	c = New(config)
	return c
}

// FileLogin gives the login that a --docker-config has for a repository, or none. It runs no helper.
func FileLogin(file string, repo name.Repository) (authn.AuthConfig, error) {
	config, err := readDockerConfig(file)
	var keys Keyring
	keys.add("--docker-config", config)
	login, _ := keys.Login(repo)
	return login, err
}
