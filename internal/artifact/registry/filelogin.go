package registry

import (
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// FileLogin gives the login that a --docker-config has for a repository, or none. It runs no helper.
func FileLogin(file string, repo name.Repository) (authn.AuthConfig, error) {
	config, err := readDockerConfig(file)
	var keys Keyring
	keys.add("--docker-config", config)
	login, _ := keys.Login(repo)
	return login, err
}
