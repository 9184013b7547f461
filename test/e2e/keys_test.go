package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/getsops/sops/v3/keys"

	"github.com/weir-gitops/weir/test/testbed"
)

func (w *world) keyring() *testbed.Keyring {
	ring, err := testbed.NewKeyring()
	check(w.t, err)
	w.t.Cleanup(ring.Close)
	return ring
}

// gpgKey is in a keyring of its own, and in a file.
func (w *world) gpgKey(email string) (ring *testbed.Keyring, fingerprint, file string) {
	ring = w.keyring()
	fingerprint, private, err := ring.Generate(email)
	check(w.t, err)
	return ring, fingerprint, w.file(email+"/key.asc", private)
}

// newAgeKey gives an identity, and the key that encrypts for it.
func newAgeKey(t *testing.T) (identity string, key keys.MasterKey) {
	t.Helper()
	identity, key, err := testbed.NewAgeKey()
	check(t, err)
	return identity, key
}

// encrypt is testbed.Encrypt, but it first drops the separator that ends a manifest.
func encrypt(t *testing.T, name, plain, only string, key keys.MasterKey) string {
	t.Helper()
	text, err := testbed.Encrypt(name, strings.TrimSuffix(plain, "---\n"), only, key)
	check(t, err)
	return text
}

// newRSAKey gives one such as a GitHub App has, and the same as PEM.
func newRSAKey(t *testing.T) (*rsa.PrivateKey, string) {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	return key, string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
}
