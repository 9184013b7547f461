package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// SigningKey is a private key that is given as data, so that it never enters the process's keyring or its disk.
type SigningKey struct {
	// Private is an armoured PGP key, or if IsSSH, an SSH key.
	Private    []byte
	IsSSH      bool
	Passphrase string
}

// Sign returns an armoured signature. The key itself sets how much time and memory it takes to decrypt, so an
// untrusted key can make this costly.
func (k SigningKey) Sign(payload string) (string, error) {
	if k.IsSSH {
		return k.signSSH(payload)
	}
	return k.signPGP(payload)
}

func (k SigningKey) signPGP(payload string) (string, error) {
	keys, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(k.Private))
	switch {
	case err != nil:
		return "", errors.New("it is not an armoured PGP key")
	case len(keys) != 1:
		return "", fmt.Errorf("it has %d keys, and must have one", len(keys))
	case keys[0].PrivateKey == nil:
		return "", errors.New("it is a public key, and must be the private one")
	}
	// A Secret that is made from a file ends with a newline, which is rarely part of the passphrase.
	err = keys[0].DecryptPrivateKeys([]byte(strings.TrimRight(k.Passphrase, "\r\n")))
	if err != nil {
		err = keys[0].DecryptPrivateKeys([]byte(k.Passphrase))
	}
	if err != nil {
		return "", errors.New("its passphrase is missing or wrong")
	}
	var signature strings.Builder
	err = openpgp.ArmoredDetachSign(&signature, keys[0], strings.NewReader(payload), nil)
	return signature.String(), err
}

func (k SigningKey) signSSH(payload string) (string, error) {
	key, err := parseSSHKey(k.Private, k.Passphrase)
	if err != nil {
		return "", err
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return "", err
	}
	signature, err := sshsig.Sign(strings.NewReader(payload), signer, sshsig.HashSHA512, "git")
	if err != nil {
		return "", err
	}
	return string(sshsig.Armor(signature)), nil
}

// addSignature stores a signed copy of a commit, and gives its ID.
func (m *Mirror) addSignature(ctx context.Context, commit string, sign func(string) (string, error)) (string, error) {
	raw, err := m.run(ctx, newEnvironment(), "cat-file", "commit", commit)
	if err != nil {
		return "", err
	}
	signature, err := sign(raw)
	if err != nil {
		return "", err
	}
	headers, message, _ := strings.Cut(raw, "\n\n")
	headers += "\n" + signatureHeader(commit) + strings.ReplaceAll(strings.TrimSpace(signature), "\n", "\n ")
	return m.runWithInput(ctx, newEnvironment(), headers+"\n\n"+message, "hash-object", "-t", "commit", "-w", "--stdin")
}
