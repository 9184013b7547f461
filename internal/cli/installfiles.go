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

func (f *installFlags) passOn() error {
	f.options.Files = map[string][]byte{}
	if f.ageKey != "" {
		path, err := f.take(install.AgeKeyFile, f.ageKey)
		if err != nil {
			return err
		}
		f.options.Env = map[string]string{"SOPS_AGE_KEY_FILE": path}
	}
	for _, flag := range f.given {
		values, files := []string{flag.value}, slices.Contains(fileFlags, flag.name)
		switch {
		case slices.Contains(fixedFlags, flag.name):
			return fmt.Errorf("--%s cannot be used, since the manifests depend on it", flag.name)
		case flag.name == "tls-cert-file", flag.name == "tls-key-file":
			return fmt.Errorf("--%s cannot be used, since the certificate could not be renewed; use --tls-secret", flag.name)
		case flag.name == install.GPGKeyFile:
			values, files = git.KeyFiles(strings.Split(flag.value, ",")), true
			if len(values) == 0 {
				return fmt.Errorf("--%s: %s has no key files", flag.name, flag.value)
			}
		case flag.name == "git-signing-key":
			_, err := os.Stat(flag.value)
			files = err == nil || strings.ContainsRune(flag.value, os.PathSeparator)
		}
		for _, value := range values {
			if files {
				var err error
				value, err = f.take(flag.name, value)
				if err != nil {
					return err
				}
			}
			f.options.Args = append(f.options.Args, "--"+flag.name+"="+value)
		}
	}
	return nil
}

// take puts a file in the Secret, under the name of its flag, and gives its path in the pod.
func (f *installFlags) take(flag, file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("--%s: %w", flag, err)
	} else if len(data) == 0 {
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
		"weir will trust this key of " + address + ". Check it against the one that the host publishes:\n  " + host.Fingerprint,
	}, nil
}

// setFile puts data in the Secret, and gives the daemon a flag with its path.
func (f *installFlags) setFile(flag string, data []byte) {
	f.options.Files[flag] = data
	f.options.Args = append(f.options.Args, "--"+flag+"="+install.Path(flag))
}
