package chart

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

// repository is an entry of Helm's repositories.yaml.
type repository struct {
	Name            string `yaml:"name"`
	URL             string `yaml:"url"`
	Username        string `yaml:"username"`
	Password        string `yaml:"password"`
	CertFile        string `yaml:"certFile"`
	KeyFile         string `yaml:"keyFile"`
	CAFile          string `yaml:"caFile"`
	Insecure        bool   `yaml:"insecure_skip_tls_verify"`
	PassCredentials bool   `yaml:"pass_credentials_all"`

	address *url.URL
}

func (r repository) isOCI() bool { return r.address.Scheme == "oci" }

// CheckRepositories returns an error if any of the repositories.yaml files cannot be used.
func CheckRepositories(files []string) error {
	_, err := readRepositories(files)
	return err
}

func readRepositories(files []string) (all []repository, err error) {
	for _, name := range files {
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("cannot read --helm-repositories: %w", err)
		}
		more, err := parseRepositories(name, data)
		if err != nil {
			return nil, err
		}
		all = append(all, more...)
	}
	return all, nil
}

// parseRepositories leaves the parser's messages out of its errors, since they may quote a password.
func parseRepositories(name string, data []byte) ([]repository, error) {
	doc, bad := document.First(data)
	if bad != nil {
		return nil, &object.HintedError{
			Err:  fmt.Errorf("%s: it is not valid YAML", object.Origin{File: name, Line: bad.Line}),
			Hint: bad.HintOutsideManifests(),
		}
	}
	list := document.Lookup(doc.Root, "repositories")
	if list == nil || list.Kind != yaml.SequenceNode && list.Tag != "!!null" {
		return nil, fmt.Errorf("%s is not a repositories.yaml: it must have a list under repositories", name)
	}
	all := make([]repository, len(list.Content))
	for i, item := range list.Content {
		at := object.Origin{File: name, Line: doc.Line(item)}
		if err := item.Decode(&all[i]); err != nil {
			return nil, fmt.Errorf("%s: the repository has a field twice, or one of the wrong type", at)
		}
		if all[i].URL == "" {
			return nil, fmt.Errorf("%s: the repository has no url", at)
		}
	}
	return all, nil
}

// repository returns the settings for a ref's repository, which a dependency may name as "@name" or "alias:name".
// A release's own login overrides the one in the URL, and that overrides the one in repositories.yaml.
func (s *Store) repository(ref Ref) (repository, error) {
	known, err := readRepositories(s.config.RepositoryFiles)
	if err != nil {
		return repository{}, err
	}
	alias, aliased := strings.CutPrefix(strings.Replace(ref.Repository, "alias:", "@", 1), "@")
	repo := repository{URL: ref.Repository}
	i := slices.IndexFunc(known, func(r repository) bool {
		return aliased && r.Name == alias || strings.TrimRight(r.URL, "/") == strings.TrimRight(ref.Repository, "/")
	})
	if i >= 0 {
		repo = known[i]
	} else if aliased {
		return repo, errors.New("no repository of that name is in --helm-repositories")
	}
	repo.address, err = url.Parse(repo.URL)
	if err != nil || repo.address.Host == "" || !slices.Contains([]string{"http", "https", "oci"}, repo.address.Scheme) {
		return repo, errors.New("a repository must be an https://, http:// or oci:// URL; Helm's downloader plugins are not run")
	}
	if user := repo.address.User; user != nil {
		repo.Username, repo.address.User = user.Username(), nil
		repo.Password, _ = user.Password()
	}
	if ref.Login.Username+ref.Login.Password != "" {
		repo.Username, repo.Password = ref.Login.Username, ref.Login.Password
	}
	return repo, nil
}

func (r repository) tls() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: r.Insecure}
	if r.CAFile != "" {
		certificates, err := os.ReadFile(r.CAFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read its caFile: %w", err)
		}
		// The system's CAs stay trusted, since the index may name a chart on another host.
		config.RootCAs, err = x509.SystemCertPool()
		if err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		if !config.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("its caFile %s holds no certificate", r.CAFile)
		}
	}
	if r.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(r.CertFile, r.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read its certFile and keyFile: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
