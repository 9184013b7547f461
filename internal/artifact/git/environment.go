package git

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/weir-gitops/weir/internal/redact"
)

// environment is the variables, options and secrets of one run of git.
type environment struct {
	vars []string
	// configs counts the options in vars, as GIT_CONFIG_COUNT does.
	configs int
	secrets redact.Secrets
	// scratch is a private file or directory, which is removed when the run ends.
	scratch string
}

func newEnvironment() *environment {
	env := &environment{}
	env.configs, _ = strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT")) // Unset means none.
	for _, v := range os.Environ() {
		name, _, _ := strings.Cut(v, "=")
		switch name {
		case "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE":
			// Set in a git hook, these would point our commands at the user's repo.
		default:
			env.vars = append(env.vars, v)
		}
	}
	env.nonInteractive()
	return env
}

// nonInteractive turns off git's prompts, hooks and background maintenance, and has it print its errors in English.
func (e *environment) nonInteractive() {
	e.vars = append(e.vars, "GIT_TERMINAL_PROMPT=0", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never", "LC_ALL=C")
	e.config("core.hooksPath", os.DevNull)
	e.config("maintenance.auto", "false")
}

// write puts a file in the scratch directory, and gives its path.
func (e *environment) write(name string, content []byte) (string, error) {
	file := filepath.Join(e.scratch, name)
	return file, os.WriteFile(file, content, 0o600)
}

// config sets a git option through the environment, which other users cannot read.
func (e *environment) config(key, value string) {
	n := strconv.Itoa(e.configs)
	e.configs++
	e.vars = append(e.vars, "GIT_CONFIG_KEY_"+n+"="+key, "GIT_CONFIG_VALUE_"+n+"="+value,
		"GIT_CONFIG_COUNT="+strconv.Itoa(e.configs))
}

func (e *environment) close() {
	if e.scratch != "" {
		_ = os.RemoveAll(e.scratch) // If this fails, no other user can read it.
	}
}

// literalPaths is the environment of a command whose paths are names, and not patterns.
func literalPaths() *environment {
	env := newEnvironment()
	env.vars = append(env.vars, "GIT_LITERAL_PATHSPECS=1")
	return env
}
