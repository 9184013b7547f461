package testbed

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// GitEnv keeps the user's own git configuration out of a test.
var GitEnv = []string{
	"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
	"GIT_AUTHOR_NAME=testbed", "GIT_AUTHOR_EMAIL=testbed@localhost", "GIT_COMMITTER_NAME=testbed",
	"GIT_COMMITTER_EMAIL=testbed@localhost",
}

// Repo is a bare repo, and a clone that pushes to it.
type Repo struct {
	Bare, Work string
}

// Files are contents by path.
type Files map[string]string

// Deleted is the content of a file or directory that is to go.
const Deleted = "\x00deleted"

// NewRepo makes an empty repo in dir, whose default branch is main.
func NewRepo(dir string) (*Repo, error) {
	r := &Repo{Bare: filepath.Join(dir, "repo.git"), Work: filepath.Join(dir, "work")}
	if err := os.MkdirAll(r.Work, 0o700); err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"init", "--bare", "-b", "main", r.Bare}, {"init", "-b", "main"}, {"remote", "add", "origin", r.Bare},
		{"-C", r.Bare, "config", "http.receivepack", "true"},
	} {
		if _, err := r.Git(args...); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Git runs git in the clone.
func (r *Repo) Git(args ...string) (string, error) {
	command := exec.Command("git", append([]string{"-c", "gc.autoDetach=false"}, args...)...)
	command.Dir, command.Env = r.Work, append(os.Environ(), GitEnv...)
	out, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// Write puts files in a directory.
func (f Files) Write(dir string) error {
	for name, content := range f {
		path := filepath.Join(dir, name)
		var err error
		if content == Deleted {
			err = os.RemoveAll(path)
		} else {
			err = cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Commit writes files, commits all that has changed, pushes, and returns the commit's ID.
func (r *Repo) Commit(subject string, files Files) (string, error) {
	if err := files.Write(r.Work); err != nil {
		return "", err
	}
	for _, args := range [][]string{
		{"add", "--all"}, {"commit", "--allow-empty", "-m", subject}, {"push", "--force", "-u", "origin", "HEAD"},
	} {
		if _, err := r.Git(args...); err != nil {
			return "", err
		}
	}
	return r.Git("rev-parse", "HEAD")
}

// Pull brings in what others have pushed, so that the next Commit does not overwrite it.
// It leaves tags out, since git fails if one that it follows moves in mid-fetch.
func (r *Repo) Pull() error {
	_, err := r.Git("pull", "--no-tags", "--quiet", "--ff-only")
	return err
}

// Hook gives the bare repo a shell script as one of its hooks.
func (r *Repo) Hook(name, script string) error {
	dir := filepath.Join(r.Bare, "hooks")
	return cmp.Or(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
}

// GitServer serves a repo with git http-backend.
type GitServer struct {
	Gate
	URL    string
	server *httptest.Server
}

// ServeOverHTTP starts a server for the repo.
func (r *Repo) ServeOverHTTP() (*GitServer, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: append([]string{"GIT_PROJECT_ROOT=" + filepath.Dir(r.Bare), "GIT_HTTP_EXPORT_ALL=1"}, GitEnv...),
	}
	s := &GitServer{}
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		s.Serve(w, request, backend)
	}))
	s.URL = s.server.URL + "/" + filepath.Base(r.Bare)
	return s, nil
}

// Close stops the server.
func (s *GitServer) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}
