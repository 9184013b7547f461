package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/redact"
)

// Auth names files that hold credentials. They are read for every fetch, so
// they can rotate. What is not given comes from the user's git and SSH set-up.
type Auth struct {
	KeyFile    string
	KnownHosts string
	TokenFile  string
	// DeployKey gives the file of a key that is offered beside those of the SSH set-up, or "".
	DeployKey func(context.Context) (string, error)
	// Login, if set, is called for each fetch, and takes the place of all that.
	Login func(context.Context) (Login, error)
}

// environment is what one run of git is given.
type environment struct {
	vars    []string
	configs int
	secrets redact.Secrets
	// scratch is a private file or directory, which is removed when the run ends.
	scratch string
}

func newEnvironment() *environment {
	env := &environment{}
	env.configs, _ = strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT")) // unset means none
	for _, v := range os.Environ() {
		switch name, _, _ := strings.Cut(v, "="); name {
		case "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE":
			// Set in a git hook, these would point our commands at the user's repo.
		default:
			env.vars = append(env.vars, v)
		}
	}
	env.neverAsk()
	return env
}

// neverAsk has git do only what it is told, with no prompt, hook or upkeep, and say it in English.
func (e *environment) neverAsk() {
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
		_ = os.RemoveAll(e.scratch) // it lies in a private directory
	}
}

const credentialHelper = `!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "$WEIR_GIT_USER" "$WEIR_GIT_PASSWORD"; }; f`

// useHTTP offers credentials to the remote's host, and to no other that it may redirect to.
func (e *environment) useHTTP(remote Remote, tokenFile string) error {
	user, password := remote.user, remote.password
	if tokenFile != "" {
		var err error
		password, err = document.ReadLine(tokenFile)
		if err != nil {
			return fmt.Errorf("cannot read the git token: %w", err)
		}
	}
	if user == "" && password == "" {
		return nil
	}
	if strings.ContainsAny(user+password, "\r\n\x00") {
		return errors.New("the git user or token has more than one line")
	}
	section := "credential." + remote.scheme + "://" + remote.host
	if password == "" {
		// Either a name for the user's own helper, which is asked first, or a token.
		e.config(section+".username", user)
		e.secrets = append(e.secrets, user)
	} else {
		e.config(section+".helper", "")
		user = cmp.Or(user, "x-access-token")
		e.secrets = append(e.secrets, password, user+":"+password)
	}
	e.config(section+".helper", credentialHelper)
	e.vars = append(e.vars, "WEIR_GIT_USER="+user, "WEIR_GIT_PASSWORD="+password)
	return nil
}

func (e *environment) useSSH(ctx context.Context, auth Auth, scratch string) error {
	if auth.KeyFile == "" && auth.KnownHosts == "" && auth.DeployKey == nil {
		return nil
	}
	command := cmp.Or(os.Getenv("GIT_SSH_COMMAND"), "ssh") + " -o BatchMode=yes"
	if auth.KeyFile != "" || auth.KnownHosts != "" {
		command += " -o StrictHostKeyChecking=yes"
	}
	if auth.KeyFile == "" && auth.DeployKey != nil {
		key, err := auth.DeployKey(ctx)
		if err != nil {
			return err
		} else if key != "" {
			command += sshFileOption("IdentityFile", key)
		}
	}
	if auth.KeyFile != "" {
		key, err := e.usableKey(auth.KeyFile, scratch)
		if err != nil {
			return fmt.Errorf("cannot read the git SSH key: %w", err)
		}
		command += " -o IdentitiesOnly=yes" + sshFileOption("IdentityFile", key)
	}
	if auth.KnownHosts != "" {
		if _, err := os.Stat(auth.KnownHosts); err != nil {
			return fmt.Errorf("cannot read the known hosts: %w", err)
		}
		command += sshFileOption("UserKnownHostsFile", auth.KnownHosts)
	}
	// Naming the variant spares git a run of the command to find out what it is.
	e.vars = append(e.vars, "GIT_SSH_COMMAND="+command, "GIT_SSH_VARIANT=ssh")
	return nil
}

// usableKey returns the key's path, or that of a private copy if ssh would
// refuse the file. Keys mounted from a Secret are often readable by all, or
// lack the last newline.
func (e *environment) usableKey(file, scratch string) (string, error) {
	key, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	clean := append(bytes.TrimSpace(bytes.ReplaceAll(key, []byte("\r"), nil)), '\n')
	if info, err := os.Stat(file); err == nil && info.Mode().Perm()&0o077 == 0 && bytes.Equal(key, clean) {
		return file, nil
	}
	private, err := os.CreateTemp(scratch, "identity-") // a push may run beside a fetch
	if err != nil {
		return "", err
	}
	e.scratch = private.Name()
	_, err = private.Write(clean)
	return e.scratch, errors.Join(err, private.Close())
}

// sshFileOption quotes a path for ssh's option parser, and then for the shell.
func sshFileOption(name, file string) string {
	if abs, err := filepath.Abs(file); err == nil {
		file = abs
	}
	option := name + `="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(file) + `"`
	return " -o '" + strings.ReplaceAll(option, "'", `'\''`) + "'"
}
