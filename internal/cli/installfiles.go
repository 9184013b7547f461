package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/install"
	"github.com/weir-gitops/weir/internal/object"
)

// buildArgs turns the flags that were given into the daemon's arguments, and puts the files that they name in the Secret.
func (f *installFlags) buildArgs() error {
	f.options.Files = map[string][]byte{}
	if f.ageKey != "" {
		path, err := f.addFile(install.AgeKeyFile, f.ageKey)
		if err != nil {
			return err
		}
		f.options.Env = map[string]string{"SOPS_AGE_KEY_FILE": path}
	}
	for _, flag := range f.given {
		if err := flag.check(); err != nil {
			return err
		}
		files := flag.files()
		if len(files) == 0 {
			f.addArg(flag.name, flag.value)
		}
		for _, file := range files {
			path, err := f.addFile(flag.name, file)
			if err != nil {
				return err
			}
			f.addArg(flag.name, path)
		}
	}
	return nil
}

// check refuses a flag that an install cannot pass on.
func (g givenFlag) check() error {
	switch {
	case slices.Contains(fixedFlags, g.name):
		return fmt.Errorf("--%s cannot be used, since the manifests depend on it", g.name)
	case g.name == "tls-cert-file", g.name == "tls-key-file":
		return fmt.Errorf("--%s cannot be used, since the certificate could not be renewed; use --tls-secret", g.name)
	case g.name == install.GPGKeyFile && len(g.files()) == 0:
		return fmt.Errorf("--%s: %s has no key files", g.name, g.value)
	}
	return nil
}

// files are those on this machine that the flag names.
func (g givenFlag) files() []string {
	switch {
	case g.name == install.GPGKeyFile:
		return git.KeyFiles(strings.Split(g.value, ","))
	case g.name == "git-signing-key" && isPath(g.value), slices.Contains(fileFlags, g.name):
		return []string{g.value}
	}
	return nil
}

// isPath tells the file of an SSH key from the ID of a GPG key.
func isPath(value string) bool {
	_, err := os.Stat(value)
	return err == nil || strings.ContainsRune(value, os.PathSeparator)
}

func (f *installFlags) addArg(flag, value string) {
	f.options.Args = append(f.options.Args, "--"+flag+"="+value)
}

// addFile puts a file in the Secret, under the name of its flag, and gives its path in the pod.
func (f *installFlags) addFile(flag, file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("--%s: %w", flag, err)
	}
	if len(data) == 0 {
		return "", fmt.Errorf("--%s: %s is empty", flag, file)
	}
	name := flag
	for n := 2; f.options.Files[name] != nil; n++ {
		name = fmt.Sprint(flag, "-", n)
	}
	f.options.Files[name] = data
	return install.Path(name), nil
}

// These flags of weir run are also the names of their files in the install's Secret.
const keyFlag, hostsFlag = "git-key-file", "git-known-hosts"

// prepareSSH gives the install of an SSH URL a private key and the host's key, unless the user has.
// Earlier has the files of the install that it replaces.
func (f *installFlags) prepareSSH(ctx context.Context, remote git.Remote, earlier map[string][]byte) ([]string, error) {
	if !remote.OverSSH() {
		return nil, nil
	}
	keyAdvice, err := f.ensurePrivateKey(remote, earlier[keyFlag])
	if err != nil {
		return nil, err
	}
	hostAdvice, err := f.ensureHostKey(ctx, remote.SSHAddress(), earlier[hostsFlag])
	return append(keyAdvice, hostAdvice...), err
}

func (f *installFlags) ensurePrivateKey(remote git.Remote, earlier []byte) (advice []string, err error) {
	key, given := f.options.Files[keyFlag]
	if !given {
		key = earlier
		if key == nil || !install.HostAccepts(key, remote) {
			key, err = install.NewKey(remote)
		}
		f.setFile(keyFlag, key)
	}
	public, errKey := install.PublicKey(key)
	switch err := cmp.Or(err, errKey); {
	case err != nil:
		return nil, fmt.Errorf("--%s: %w", keyFlag, err)
	case !install.HostAccepts(key, remote):
		return nil, &object.HintedError{
			Err:  fmt.Errorf("--%s: Azure DevOps takes only RSA keys", keyFlag),
			Hint: "Leave out the flag, and weir makes one.",
		}
	case given:
		return nil, nil
	}
	return []string{
		"Give this deploy key access to the repo. It needs to write only if weir is to commit new images:\n  " + public,
	}, nil
}

func (f *installFlags) ensureHostKey(ctx context.Context, address string, earlier []byte) (advice []string, err error) {
	if f.options.Files[hostsFlag] != nil {
		return nil, nil
	}
	if install.HasHost(earlier, address) {
		f.setFile(hostsFlag, earlier)
		return nil, nil
	}
	host, err := install.ScanHost(ctx, address)
	if err != nil {
		return nil, &object.HintedError{
			Err:  fmt.Errorf("cannot get the host key of %s: %w", address, err),
			Hint: "Give a file that has it with --git-known-hosts.",
		}
	}
	f.setFile(hostsFlag, []byte(host.Line))
	return []string{
		"weir will trust this key of " + address + ". Check it against the one that the host publishes:\n  " +
			host.Fingerprint,
	}, nil
}

// setFile puts data in the Secret, and gives the daemon a flag with its path.
func (f *installFlags) setFile(flag string, data []byte) {
	f.options.Files[flag] = data
	f.addArg(flag, install.Path(flag))
}
