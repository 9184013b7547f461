package install

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// NewKey makes a private key of a type that the repo's host takes, as OpenSSH writes one.
func NewKey(remote git.Remote) ([]byte, error) {
	private, err := generateKey(remote)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(private, "weir")
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(block), nil
}

func generateKey(remote git.Remote) (crypto.Signer, error) {
	if remote.TakesOnlyRSA() {
		const bits = 3072 // as ssh-keygen makes them
		return rsa.GenerateKey(rand.Reader, bits)
	}
	_, private, err := ed25519.GenerateKey(nil)
	return private, err
}

// HostAccepts reports whether the repo's host takes a private key of this type.
func HostAccepts(private []byte, remote git.Remote) bool {
	public, _ := PublicKey(private) // the caller reports a key that cannot be read
	return !remote.TakesOnlyRSA() || strings.HasPrefix(public, ssh.KeyAlgoRSA+" ")
}

// PublicKey gives the public half of a private key, as the line to give a git host.
func PublicKey(private []byte) (string, error) {
	signer, err := ssh.ParsePrivateKey(private)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return "", errors.New("it has a passphrase, which a daemon cannot give")
	}
	if err != nil {
		return "", errors.New("it is not an SSH private key")
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))) + " weir", nil
}

// HostKey is what a server showed of itself. Nothing vouches for it but a person's check of the fingerprint.
type HostKey struct {
	// Line is for a known-hosts file.
	Line, Fingerprint string
}

// ScanHost asks an SSH server for its key, and does not log in.
func ScanHost(ctx context.Context, address string) (found HostKey, err error) {
	const timeout = 15 * time.Second
	connection, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return found, err
	}
	defer func() { _ = connection.Close() }() // the handshake may have closed it
	if err := connection.SetDeadline(time.Now().Add(timeout)); err != nil {
		return found, err
	}
	_, _, _, err = ssh.NewClientConn(connection, address, &ssh.ClientConfig{
		// Hosts publish the fingerprint of the first, if they have one.
		HostKeyAlgorithms: []string{
			ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512,
			ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA,
		},
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			found = HostKey{
				knownhosts.Line([]string{address}, key) + "\n",
				fmt.Sprintf("%s (%s)", ssh.FingerprintSHA256(key), key.Type()),
			}
			return errors.ErrUnsupported // Any error ends the handshake.
		},
	})
	if found.Line != "" {
		return found, nil
	}
	return found, err
}

// HasHost reports whether a known-hosts file names a host, in the clear, hashed or by a pattern.
func HasHost(knownHosts []byte, address string) bool {
	host := knownhosts.Normalize(address)
	isHost := func(entry string) bool { return matchesHost(entry, host) || isHashOf(entry, host) }
	for line := range bytes.Lines(knownHosts) {
		marker, entries, _, _, _, err := ssh.ParseKnownHosts(line)
		if err == nil && marker != "revoked" && slices.ContainsFunc(entries, isHost) {
			return true
		}
	}
	return false
}

// matchesHost reads * and ? as ssh does. A bracket is part of an address with a port.
func matchesHost(pattern, host string) bool {
	matches, _ := path.Match(strings.ReplaceAll(pattern, "[", `\[`), host) // A bad pattern matches nothing.
	return matches
}

// isHashOf checks an entry of the form |1|SALT|HASH, as ssh-keygen -H writes them.
func isHashOf(entry, host string) bool {
	rest, hashed := strings.CutPrefix(entry, "|1|")
	encodedSalt, hash, _ := strings.Cut(rest, "|")
	salt, err := base64.StdEncoding.DecodeString(encodedSalt)
	if !hashed || err != nil {
		return false
	}
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(host))
	return hash == base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
