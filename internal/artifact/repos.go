package artifact

import (
	"sync"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// Repos keeps one mirror for each repo and credential, for as long as anyone uses it. The zero value is ready to use.
type Repos struct {
	mu      sync.Mutex
	mirrors map[mirrorKey]*sharedMirror
}

type mirrorKey struct {
	remote     git.Remote
	credential string
}

type sharedMirror struct {
	cache *git.Cache
	repos map[git.Ref]*Repo
	users int
}

// Open returns the source of a location, which must have a remote. Nothing is fetched until the source is used.
// Callers that name the same repo, credential and ref share one source, with the settings of the first caller.
// Each of them must close it once.
func (p *Repos) Open(location Location) *Repo {
	key := mirrorKey{*location.Remote, location.Credential}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mirrors == nil {
		p.mirrors = map[mirrorKey]*sharedMirror{}
	}
	mirror := p.mirrors[key]
	if mirror == nil {
		mirror = &sharedMirror{cache: location.newCache(), repos: map[git.Ref]*Repo{}}
		p.mirrors[key] = mirror
	}
	mirror.users++
	if mirror.repos[location.Ref] == nil {
		mirror.repos[location.Ref] = &Repo{Location: location, Mirrors: mirror.cache, release: func() { p.release(key) }}
	}
	return mirror.repos[location.Ref]
}

func (p *Repos) release(key mirrorKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	mirror := p.mirrors[key]
	mirror.users--
	if mirror.users == 0 {
		mirror.cache.Close()
		delete(p.mirrors, key)
	}
}
