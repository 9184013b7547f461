package git

import (
	"bytes"
	"errors"
	"path"

	"github.com/go-git/go-git/v5/plumbing/format/config"
)

// submoduleURLs reads a .gitmodules file, and maps each path to its URL.
func submoduleURLs(gitmodules []byte) (map[string]string, error) {
	parsed := config.New()
	if err := config.NewDecoder(bytes.NewReader(gitmodules)).Decode(parsed); err != nil {
		return nil, errors.New(".gitmodules is malformed")
	}
	urls := map[string]string{}
	for _, module := range parsed.Section("submodule").Subsections {
		urls[path.Clean(module.Option("path"))] = module.Option("url")
	}
	return urls, nil
}
