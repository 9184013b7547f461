package git

import (
	"bytes"
	"cmp"
	"crypto"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// Login is the credentials for a fetch on behalf of someone other than weir's operator. Such a fetch takes nothing from
// the process's own git or SSH set-up, and cannot read a repo on its disk. The zero value is an anonymous login.
type Login struct {
	// These go only to the host of the source's own repo. The password is also the passphrase of Identity.
	User, Password, BearerToken string
	Certificate, Key            []byte

	CA                   []byte
	Identity, KnownHosts []byte
	Proxy                *url.URL
}

// sharedVariables are the environment variables that a Login keeps. They say how this machine reaches any server,
// and hold no login to one.
var sharedVariables = []string{
	"PATH", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_EXEC_PATH", "SYSTEMROOT",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY",
}

// environment returns the environment for one run of git. Its files go in a new directory under scratch.
// isHome says that the remote is on the host of the source's own repo.
func (l Login) environment(remote Remote, isHome bool, scratch string) (*environment, error) {
	home, err := os.MkdirTemp(scratch, "login-")
	if err != nil {
		return nil, err
	}
	env := &environment{scratch: home}
	env.vars = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(sharedVariables, strings.ToUpper(name))
	})
	env.vars = append(env.vars, "HOME="+home, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=http:https:ssh")
	env.nonInteractive()
	if !isHome {
		l.User, l.BearerToken, l.Certificate, l.Key = "", "", nil, nil
	}
	if remote.overHTTP() {
		err = l.useHTTP(env, remote, isHome)
	} else {
		err = l.useSSH(env, remote)
	}
	if err != nil {
		env.close()
	}
	return env, err
}

func (l Login) useHTTP(env *environment, remote Remote, isHome bool) error {
	site := "http." + remote.scheme + "://" + remote.host + "."
	for option, content := range map[string][]byte{"sslCAInfo": l.CA, "sslCert": l.Certificate, "sslKey": l.Key} {
		if len(content) == 0 {
			continue
		}
		file, err := env.write(option, content)
		if err != nil {
			return err
		}
		env.config(site+option, file)
	}
	if l.Proxy != nil {
		password, _ := l.Proxy.User.Password()
		env.config("http.proxy", l.Proxy.String())
		env.vars = append(env.vars, "NO_PROXY=", "no_proxy=")
		env.secrets = append(env.secrets, password, l.Proxy.User.String())
	}
	if token := strings.TrimSpace(l.BearerToken); token != "" {
		if strings.ContainsAny(token, "\r\n\x00") {
			return errors.New("the bearer token has more than one line")
		}
		env.config(site+"extraHeader", "Authorization: Bearer "+token)
		env.config("http.followRedirects", "false") // git would send the header to the other host too.
		env.secrets = append(env.secrets, token)
		return nil
	}
	if isHome && l.User+l.Password != "" {
		remote.user, remote.password = strings.TrimSpace(l.User), strings.TrimRight(l.Password, "\r\n")
	}
	return env.useHTTP(remote, "")
}

func (l Login) useSSH(env *environment, remote Remote) error {
	switch {
	case l.Proxy != nil:
		return errors.New("weir cannot reach an SSH server through a proxy")
	case len(l.Identity) == 0:
		return errors.New("an SSH URL needs a private key")
	case len(l.KnownHosts) == 0:
		return errors.New("an SSH URL needs the known hosts")
	}
	key, err := l.plainKey()
	if err != nil {
		return fmt.Errorf("cannot read the SSH key: %w", err)
	}
	keyFile, errKey := env.write("identity", key)
	hostsFile, errHosts := env.write("known_hosts", l.KnownHosts)
	command := "ssh -F " + os.DevNull + " -o BatchMode=yes -o StrictHostKeyChecking=yes -o IdentitiesOnly=yes" +
		" -o IdentityAgent=none -o UpdateHostKeys=no -o GlobalKnownHostsFile=" + os.DevNull +
		sshFileOption("IdentityFile", keyFile) + sshFileOption("UserKnownHostsFile", hostsFile)
	if !strings.Contains(strings.TrimSuffix(remote.address, remote.path), "@") {
		command += " -o User=git" // Else it would be the name of weir's own user.
	}
	env.vars = append(env.vars, "GIT_SSH_COMMAND="+command, "GIT_SSH_VARIANT=ssh")
	return cmp.Or(errKey, errHosts)
}

// plainKey returns the identity with no passphrase, in OpenSSH's format, since ssh cannot read every format that Go writes.
func (l Login) plainKey() ([]byte, error) {
	key, err := parseSSHKey(l.Identity, l.Password)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(block), nil
}

func parseSSHKey(text []byte, passphrase string) (crypto.PrivateKey, error) {
	text = bytes.TrimSpace(text)
	key, err := ssh.ParseRawPrivateKey(text)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked && passphrase != "" {
		return ssh.ParseRawPrivateKeyWithPassphrase(text, []byte(strings.TrimRight(passphrase, "\r\n")))
	}
	return key, err
}
