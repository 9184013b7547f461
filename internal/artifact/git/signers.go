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

	"github.com/weir-gitops/weir/internal/process"
)

// Signers are the public keys that a signature is checked against. The process's keyring and allowed signers do not count.
type Signers struct {
	pgp openpgp.EntityList
	ssh []ssh.PublicKey
}

// AddPGP adds the keys of an armoured keyring.
func (s *Signers) AddPGP(armoured []byte) error {
	keys, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(armoured))
	s.pgp = append(s.pgp, keys...)
	return err
}

// AddSSH adds keys in the format of an authorized_keys file.
func (s *Signers) AddSSH(lines []byte) error {
	for line := range bytes.Lines(lines) {
		line = bytes.TrimSpace(line)
		if len(line) == 0 || line[0] == '#' {
			continue
		}
		key, _, _, _, err := ssh.ParseAuthorizedKey(line)
		if err != nil {
			return err
		}
		s.ssh = append(s.ssh, key)
	}
	return nil
}

// VerifyCommit checks the signature of one commit, and names the key that made it.
func (m *Mirror) VerifyCommit(ctx context.Context, commit string, signers Signers) (key string, err error) {
	raw, err := m.run(ctx, newEnvironment(), "cat-file", "commit", commit)
	if err != nil {
		return "", err
	}
	key, err = signers.check(splitHeader(raw, signatureHeader(commit)))
	if err != nil {
		return "", fmt.Errorf("commit %.7s %w", commit, err)
	}
	return key, nil
}

func signatureHeader(commit string) string {
	if hashOf(commit) == "sha256" {
		return "gpgsig-sha256 "
	}
	return "gpgsig "
}

// VerifyTag checks the signature of the tag by which a commit was fetched, and names the key that made it.
func (m *Mirror) VerifyTag(ctx context.Context, tag, commit string, signers Signers) (key string, err error) {
	raw, err := m.run(ctx, newEnvironment(), "cat-file", "tag", localRef("refs/tags/"+tag))
	if child, failed := errors.AsType[*process.Error](err); failed && child.Code > 0 {
		return "", fmt.Errorf("tag %s is not an annotated tag, so it has no signature", tag)
	} else if err != nil {
		return "", fmt.Errorf("cannot read tag %s: %w", tag, err)
	}
	// A signed tag could be pushed under another's name, to pass an old release off as a new one.
	if !strings.HasPrefix(raw, "object "+commit+"\ntype commit\ntag "+tag+"\n") {
		return "", fmt.Errorf("tag %s was made under another name, or for another commit", tag)
	}
	start := strings.LastIndex(raw, "\n-----BEGIN ") + 1
	if start == 0 {
		start = len(raw)
	}
	key, err = signers.check(raw[:start], raw[start:])
	if err != nil {
		return "", fmt.Errorf("tag %s %w", tag, err)
	}
	return key, nil
}

// splitHeader takes a header out of a commit. Each further line of its value begins with a space.
func splitHeader(raw, name string) (rest, value string) {
	headers, message, _ := strings.Cut(raw, "\n\n")
	inside := false
	for line := range strings.Lines(headers + "\n") {
		first, begins := strings.CutPrefix(line, name)
		switch {
		case begins:
			inside = true
			value += first
		case inside && line[0] == ' ':
			value += line[1:]
		default:
			inside = false
			rest += line
		}
	}
	return rest + "\n" + message, value
}

var errUntrusted = errors.New("has no good signature by any of the keys")

func (s Signers) check(payload, signature string) (key string, err error) {
	if signature == "" {
		return "", errors.New("is not signed")
	}
	if bySSH, err := sshsig.Unarmor([]byte(signature)); err == nil {
		return s.checkSSH(payload, bySSH)
	}
	signer, err := openpgp.CheckArmoredDetachedSignature(s.pgp, strings.NewReader(payload), strings.NewReader(signature), nil)
	if err != nil {
		return "", fmt.Errorf("%w: %w", errUntrusted, err)
	}
	return signer.PrimaryKey.KeyIdString(), nil
}

func (s Signers) checkSSH(payload string, signature *sshsig.Signature) (string, error) {
	for _, key := range s.ssh {
		if sshsig.Verify(strings.NewReader(payload), signature, key, signature.HashAlgorithm, "git") == nil {
			return ssh.FingerprintSHA256(key), nil
		}
	}
	return "", errUntrusted
}
