package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir-gitops/weir/internal/document"
)

// Auth names files that hold credentials. They are read for every fetch, so
// they can rotate. What is not given comes from the user's git and SSH set-up.
type Auth struct {
	KeyFile    string
	KnownHosts string
	TokenFile  string
	// DeployKey returns the file of a key that is offered beside those of the user's SSH set-up, or "".
	DeployKey func(context.Context) (string, error)
	// Login, if set, is called for each fetch, and replaces the other fields and the user's set-up.
	Login func(context.Context) (Login, error)
}

// credentialHelper answers git from the environment, so that the password is in no file and no argument list.
const credentialHelper = `!f() { test "$1" != get || ` +
	`printf 'username=%s\npassword=%s\n' "$WEIR_GIT_USER" "$WEIR_GIT_PASSWORD"; }; f`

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
		// A user with no password is either a name for the user's own helper, which git asks first, or a token.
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
		}
		if key != "" {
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
	private, err := os.CreateTemp(scratch, "identity-") // The name is unique, since a push may run beside a fetch.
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
