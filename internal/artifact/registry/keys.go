package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/weir-gitops/weir/internal/process"
)

// Keyring holds the credentials of one workload, in the order in which they are tried.
type Keyring struct {
	keys []key
	// Faults say why some credentials could not be read. They are reported only if a registry refuses the others.
	Faults []string
}

// key is one set of credentials. Its auth is empty for an anonymous request.
type key struct {
	source string
	// scope is a host, perhaps with wildcards, a port and a path.
	scope string
	auth  authn.AuthConfig
}

// dockerConfig is Docker's config.json, which is also what a pull secret holds.
type dockerConfig struct {
	Auths   map[string]authn.AuthConfig `json:"auths"`
	Helpers map[string]string           `json:"credHelpers"`
	Store   string                      `json:"credsStore"`
}

// errNotConfig stands in for the decoder's errors, which may quote a password.
var errNotConfig = errors.New("is not a valid Docker configuration")

// Add adds a pull secret's .dockerconfigjson, or if legacy is set, its .dockercfg.
// It never runs a credential helper that the secret names.
func (k *Keyring) Add(source string, data []byte, legacy bool) {
	var config dockerConfig
	var err error
	if legacy {
		err = json.Unmarshal(data, &config.Auths)
	} else {
		err = json.Unmarshal(data, &config)
	}
	if err != nil {
		k.Faults = append(k.Faults, source+" "+errNotConfig.Error())
		return
	}
	k.add(source, config)
}

// AddPassword adds a user and a password for one host.
func (k *Keyring) AddPassword(source, host, user, password string) {
	k.AddLogin(source, host, authn.AuthConfig{Username: user, Password: password})
}

// AddLogin adds credentials of any kind for one host, unless they are empty.
func (k *Keyring) AddLogin(source, host string, login authn.AuthConfig) {
	k.add(source, dockerConfig{Auths: map[string]authn.AuthConfig{host: login}})
}

func (k *Keyring) add(source string, config dockerConfig) {
	var keys []key
	for address, auth := range config.Auths {
		if auth.Password+auth.IdentityToken+auth.RegistryToken != "" {
			keys = append(keys, key{source, scopeOf(address), auth})
		}
	}
	slices.SortFunc(keys, func(a, b key) int { return cmp.Or(len(b.scope)-len(a.scope), cmp.Compare(a.scope, b.scope)) })
	k.keys = append(k.keys, keys...)
}

var apiPath = regexp.MustCompile(`^([^/]+)/v[12](/|$)`)

func scopeOf(address string) string {
	if _, rest, found := strings.Cut(address, "://"); found {
		address = rest
	}
	host, dir, _ := strings.Cut(apiPath.ReplaceAllString(strings.ToLower(address), "$1/"), "/")
	if host == "docker.io" || host == "registry-1.docker.io" {
		host = name.DefaultRegistry
	}
	return path.Join(host, dir)
}

// match follows the kubelet: a wildcard stands for one label of the host, and a path narrows the scope.
func (k Keyring) match(repo name.Repository) (keys []key) {
	labels := strings.NewReplacer(".", "/", ":", "/:", "[", "", "]", "")
	for _, candidate := range k.keys {
		host, dir, _ := strings.Cut(candidate.scope, "/")
		// A malformed pattern matches nothing.
		sameHost, _ := path.Match(labels.Replace(host), labels.Replace(repo.RegistryStr()))
		if sameHost && strings.HasPrefix(repo.RepositoryStr(), dir) {
			keys = append(keys, candidate)
		}
	}
	return keys
}

// Login gives the first credentials that fit a repository, or none.
func (k Keyring) Login(repo name.Repository) (authn.AuthConfig, bool) {
	if keys := k.match(repo); len(keys) > 0 {
		return keys[0].auth, true
	}
	return authn.AuthConfig{}, false
}

// keys yields the credentials to try for a repository, in order: the workload's, those of --docker-config and its
// helper, none, and a cloud's. The cloud comes last, so that its metadata server is never asked for a public image.
func (c *Client) keys(ctx context.Context, repo name.Repository, h *host, own []key) iter.Seq2[key, error] {
	return func(yield func(key, error) bool) {
		config, err := readDockerConfig(c.config.DockerConfig)
		if err != nil && !yield(key{}, err) {
			return
		}
		var file Keyring
		file.add("--docker-config", config)
		for _, k := range slices.Concat(own, file.match(repo)) {
			if !yield(k, nil) {
				return
			}
		}
		if helper := config.helper(h.address); helper != "" {
			k, err := h.helper.get(ctx, func() (key, error) { return c.askHelper(ctx, helper, h.address) })
			if !yield(k, err) {
				return
			}
		}
		if !yield(key{source: "no credentials"}, nil) {
			return
		}
		if login := c.cloudOf(h.address); login != nil {
			yield(h.cloud.get(ctx, func() (key, error) { return login(ctx) }))
		}
	}
}

// CheckDockerConfig returns an error if a --docker-config cannot be used.
func CheckDockerConfig(file string) error {
	_, err := readDockerConfig(file)
	return err
}

func readDockerConfig(file string) (config dockerConfig, err error) {
	if file == "" {
		return config, nil
	}
	if info, err := os.Stat(file); err == nil && info.IsDir() {
		file = filepath.Join(file, "config.json")
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return config, fmt.Errorf("cannot read --docker-config: %w", err)
	}
	if json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &config) != nil {
		return dockerConfig{}, fmt.Errorf("--docker-config %s %w", file, errNotConfig)
	}
	return config, nil
}

func (c dockerConfig) helper(host string) string {
	for address, helper := range c.Helpers {
		if scopeOf(address) == host {
			return helper
		}
	}
	return c.Store
}

// askHelper runs a credential helper. It does not use Docker's library, which would wait for a helper for ever.
func (c *Client) askHelper(ctx context.Context, helper, host string) (key, error) {
	if host == name.DefaultRegistry {
		host = authn.DefaultAuthKey
	}
	program := "docker-credential-" + helper
	out, err := process.Command{
		Name: program, Args: []string{program, "get"}, Stdin: []byte(host), Timeout: c.config.Timeout,
	}.Output(ctx)
	if err != nil {
		return key{}, err
	}
	var answer struct{ Username, Secret string }
	if json.Unmarshal(out, &answer) != nil || answer.Secret == "" {
		return key{}, errors.New(program + " gave no credentials")
	}
	if answer.Username == "<token>" {
		return key{source: program, auth: authn.AuthConfig{IdentityToken: answer.Secret}}, nil
	}
	return key{source: program, auth: authn.AuthConfig{Username: answer.Username, Password: answer.Secret}}, nil
}

// loginCache lets the many repositories of a host share one login for a minute.
// Each session then keeps the login for as long as it works.
type loginCache struct {
	mu  sync.Mutex
	key key
	err error
	at  time.Time
}

func (m *loginCache) get(ctx context.Context, login func() (key, error)) (key, error) {
	const lasts = time.Minute
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.at) > lasts {
		m.key, m.err = login()
		if ctx.Err() == nil {
			m.at = time.Now()
		}
	}
	return m.key, m.err
}

// FileLogin returns the login that a --docker-config has for a repository, or the zero value. It runs no helper.
func FileLogin(file string, repo name.Repository) (authn.AuthConfig, error) {
	config, err := readDockerConfig(file)
	var keys Keyring
	keys.add("--docker-config", config)
	login, _ := keys.Login(repo)
	return login, err
}
